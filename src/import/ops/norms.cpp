// Normalisations, spelt with the graph's own where its kernels fit, and with means elsewhere.
#include <algorithm>

#include "import/ops/translate.h"
#include "ops/math/elementwise.h"
#include "ops/nn/normalization.h"

namespace ingot::onnx {
namespace {

float take_epsilon(SourceNode& node, float fallback = 1e-5F) {
  return node.attributes.take_float("epsilon", fallback);
}

/// What a layer norm computes before its scale and bias. An RMS norm is one that is not centred.
struct Standardized {
  Standardized(Expr x, const Ints& axes, float epsilon, bool is_centred = true) {
    x = x.floating("the input").widened();
    if (is_centred) {
      mean = x.reduced("ReduceMean", axes);
      x = x - mean;
    }
    const Expr mean_square = (x * x).reduced("ReduceMean", axes);
    inverse_deviation = (mean_square + epsilon).apply("Sqrt").apply("Reciprocal");
    result = x * inverse_deviation;
  }

  Expr mean;
  Expr inverse_deviation;
  Expr result;
};

/// LayerNormalization and RMSNormalization. The latter has no mean among its outputs.
auto over_trailing_axes(bool is_centred) {
  return [=](SourceNode& node) -> Values {
    const Expr x = node.input(0);
    const Expr scale = node.input(1);
    const Expr bias = node.optional_input(2);
    const auto axis =
        static_cast<int64_t>(checked_axis(node.attributes.take_int("axis", -1), x->rank()));
    const float epsilon = take_epsilon(node);
    const DataType statistics_type = type_attribute(node.attributes.take_int("stash_type", 1));
    const Shape row = axes_of(x->shape, axis, x->rank());
    const auto is_same_for_all_rows = [&](const Value* parameter) {
      if (parameter == nullptr) return true;
      const int64_t extra = std::max<int64_t>(parameter->rank() - std::ssize(row), 0);
      return product(axes_of(parameter->shape, 0, extra)) == 1;
    };
    if (is_centred && node.output_count == 1 && x->type == scale->type &&
        x->type != DataType::float64 && LayerNormalization::has_kernels_for(row) &&
        is_same_for_all_rows(scale) && is_same_for_all_rows(bias)) {
      return {x.apply("LayerNormalization", {scale, bias}, {{"axis", axis}, {"epsilon", epsilon}})};
    }
    const Standardized normal(x, axes_between(axis, x->rank()), epsilon, is_centred);
    Expr y = normal.result.cast(scale.widened()->type) * scale.widened();
    if (bias) y = y + bias.widened();
    Values outputs{y.with_shape(x->shape, "the scaled result").cast(scale->type)};
    if (is_centred) outputs.push_back(normal.mean.cast(statistics_type));
    outputs.push_back(normal.inverse_deviation.cast(statistics_type));
    return outputs;
  };
}

/// A list with an entry for each channel, shaped to broadcast along axis 1 of `x`.
Expr per_channel(Expr list, Expr x, std::string_view name) {
  Shape shape(x->rank() - 1, 1);
  shape[0] = x.size(1);
  return list.with_shape({x.size(1)}, name).cast(x->type).reshaped(shape);
}

Expr with_channels(SourceNode& node) {
  const Expr x = node.input(0).floating("the input");
  if (x->rank() < 2) fail("the input {} needs batch and channel axes", x->shape);
  return x;
}

Expr scaled_and_shifted(SourceNode& node, Expr x) {
  const Expr scaled = x * per_channel(node.input(1), x, "the scale");
  return scaled + per_channel(node.input(2), x, "the bias");
}

// These two reduce in place. A layer norm's rows would cost a convolution's result two transposes.
Values instance_normalization(SourceNode& node) {
  const Expr x = with_channels(node);
  const Standardized normal(x, axes_between(2, x->rank()), take_epsilon(node));
  return {scaled_and_shifted(node, normal.result).cast(x->type)};
}

Values group_normalization(SourceNode& node) {
  const Expr x = with_channels(node);
  const Expr wide = x.widened();
  const auto groups = node.attributes.take_required<int64_t>("num_groups");
  node.attributes.take<int64_t>("stash_type");  // Statistics are never narrower than FP32.
  const Dim width = node.divided(x.size(1), groups, "the channels");
  const auto group_mean = [&](Expr values) {
    const Expr means = values.reduced("ReduceMean", axes_between(2, x->rank()));
    const Shape grouped{x.size(0), groups, width};
    return means.reshaped(grouped)
        .reduced("ReduceMean", {2})
        .expanded(grouped)
        .reshaped(means->shape);
  };
  const Expr centred = wide - group_mean(wide);
  const Expr variance = group_mean(centred * centred) + take_epsilon(node);
  const Expr normal = centred * variance.apply("Sqrt").apply("Reciprocal");
  // Opset 18 has a scale and a bias for each group.
  for (size_t i = 1; node.opset < 21 && i <= 2; ++i) {
    const Expr list = node.input(i).with_shape({groups}, "the scale or bias");
    node.inputs[i] = list.unsqueezed({1}).expanded({groups, width}).reshaped({x.size(1)});
  }
  return {scaled_and_shifted(node, normal).cast(x->type)};
}

Values mean_variance_normalization(SourceNode& node) {
  const Expr x = node.input(0).floating("the input");
  const Expr wide = x.widened();
  Ints axes = node.attributes.take<Ints>("axes").value_or(Ints{0, 2, 3});
  if (axes.empty()) axes = first_integers(x->rank());
  const Expr centred = wide - wide.reduced("ReduceMean", axes);
  const Expr deviation = (centred * centred).reduced("ReduceMean", axes).apply("Sqrt");
  return {(centred / (deviation + take_epsilon(node, 1e-9F))).cast(x->type)};
}

Values local_response_normalization(SourceNode& node) {
  constexpr int64_t widest_window = 4096;
  const Expr x = with_channels(node);
  const Expr wide = x.widened();
  const auto size = node.attributes.take_required<int64_t>("size");
  if (size < 1 || size > widest_window) fail("size is {}, not from 1 to {}", size, widest_window);
  const Expr padded = wide.padded(1, (size - 1) / 2, size / 2);
  Expr sum;
  for (int64_t first = 0; first < size; ++first) {
    const Expr neighbours = padded.sliced(1, first, x.size(1) + first);
    sum = plus_optional(neighbours * neighbours, sum);
  }
  const double weight = node.attributes.take_float("alpha", 1e-4F) / static_cast<double>(size);
  const Expr base = sum * weight + node.attributes.take_float("bias", 1);
  const Expr exponent = base.number(node.attributes.take_float("beta", 0.75F));
  return {(wide / base.apply("Pow", {exponent})).cast(x->type)};
}

/// Becomes x * factor + offset, which the rewrites can fold into a convolution.
Values batch_normalization(SourceNode& node) {
  const double momentum = node.attributes.take_float("momentum", 0.9F);
  const bool is_training = node.attributes.take_flag("training_mode", false);
  if (node.output_count > 1 && !is_training) fail("training mode is supported only from opset 14");
  const bool is_spatial = node.opset >= 9 || node.attributes.take_flag("spatial", true);
  const Expr x = node.input(0);
  const DataType working = x->type == DataType::float64 ? x->type : DataType::float32;
  Shape shape(std::max<int64_t>(x->rank() - 1, 1), 1);
  shape[0] = x->rank() > 1 && x->shape[1].is_static() ? x->shape[1] : -1;
  const auto parameter = [&](size_t i) {
    const Expr list = node.input(i).cast(working);
    return is_spatial ? list.reshaped(shape) : list;
  };
  Expr mean = parameter(3);
  Expr variance = parameter(4);
  Values outputs{nullptr};
  if (is_training) {
    Ints axes = first_integers(x->rank());
    std::erase(axes, 1);
    const auto update = [&](size_t input, Expr values) {
      const Expr current = values.reduced("ReduceMean", axes).reshaped(shape);
      const Expr running = parameter(input) * momentum + current * (1 - momentum);
      outputs.push_back(running.reshaped(node.input(input)->shape).cast(node.input(input)->type));
      return current;
    };
    mean = update(3, x.cast(working));
    const Expr centred = x.cast(working) - mean;
    variance = update(4, centred * centred);
  }
  const Expr deviation = (variance + take_epsilon(node)).apply("Sqrt");
  const Expr factor = parameter(1) / deviation;
  const Expr shift = mean * factor;
  const Expr offset = parameter(2) - shift;
  const Expr scaled = x * factor.cast(x->type);
  outputs[0] = scaled + offset.cast(x->type);
  return outputs;
}

/// Inputs: X, the residual, the scale, the norm's bias if it is centred, and a bias of X.
/// Outputs: the result, the mean, the inverse deviation and the sum that was normalised.
auto skip_normalization(bool is_centred) {
  return [=](SourceNode& node) -> Values {
    const Expr x = plus_optional(node.input(0), node.optional_input(is_centred ? 4 : 3));
    const Expr sum = x + node.input(1);
    const float epsilon = take_epsilon(node, 1e-12F);
    const Values inputs{sum, node.input(2), is_centred ? node.optional_input(3) : Expr()};
    const Expr y = node.spell(is_centred ? "LayerNormalization" : "RMSNormalization", inputs,
                              {{"epsilon", epsilon}});
    if (node.output_count == 1) return {y};
    const Standardized statistics(sum, {-1}, epsilon, is_centred);
    const Expr inverse_deviation = statistics.inverse_deviation;
    const Expr mean = is_centred ? statistics.mean : inverse_deviation * 0;
    return {y, mean, inverse_deviation, sum};
  };
}

Values embed_layer_normalization(SourceNode& node) {
  node.attributes.take<int64_t>("mask_index_type");  // It only says whether output 1 is used.
  const Expr words = node.input(0).with_rank(2, "input_ids");
  const Expr given_positions = node.optional_input(8);
  const Expr positions = given_positions ? given_positions : node.positions(words.size(1));
  const Expr word_vectors = node.input(2).gathered(words);
  Expr sum = word_vectors + node.input(3).gathered(positions);
  if (const Expr segments = node.optional_input(1)) sum = sum + node.input(4).gathered(segments);
  const Expr y = node.spell("LayerNormalization", {sum, node.input(5), node.input(6)},
                            {{"epsilon", take_epsilon(node, 1e-12F)}});
  Expr lengths = words.number(0).expanded({words.size(0)});
  if (const Expr mask = node.optional_input(7)) {
    const Expr ones = equal(mask.with_shape(words->shape, "the mask"), mask.number(1));
    lengths = ones.cast(DataType::float32).reduced("ReduceSum", {1}).reshaped({words.size(0)});
  }
  return {y, lengths.cast(DataType::int32), sum};
}

/// The five tables are codes. Their scales follow the mask, and their zero points follow those.
Values quantized_embed_layer_normalization(SourceNode& node) {
  for (size_t table = 2; table <= 6; ++table) {
    const Expr quantized = node.optional_input(table);
    if (!quantized) continue;
    node.inputs[table] =
        quantized.apply("DequantizeLinear", {node.input(table + 6), node.input(table + 11)});
  }
  node.inputs.resize(8);
  return embed_layer_normalization(node);
}

const Registered<Translation> norm_translations{
    {"BatchNormalization", 5, batch_normalization},
    {"GroupNormalization", 3, group_normalization},
    {"InstanceNormalization", 3, instance_normalization},
    {"LRN", 1, local_response_normalization},
    {"LayerNormalization", 3, over_trailing_axes(true)},
    {"MeanVarianceNormalization", 1, mean_variance_normalization},
    {"RMSNormalization", 2, over_trailing_axes(false)},
    {"SimplifiedLayerNormalization", 2, over_trailing_axes(false)},
    {"com.microsoft.EmbedLayerNormalization", 9, embed_layer_normalization},
    {"com.microsoft.QEmbedLayerNormalization", 18, quantized_embed_layer_normalization},
    {"com.microsoft.SkipLayerNormalization", 5, skip_normalization(true)},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, skip_normalization(false)},
};

}  // namespace
}  // namespace ingot::onnx
