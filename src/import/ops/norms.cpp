// Normalisations: the graph's own operators where they fit, and spelt with means elsewhere.
#include <algorithm>

#include "import/ops/translate.h"
#include "ops/math/elementwise.h"
#include "ops/nn/norms.h"
#include "ops/strided.h"

namespace ingot::onnx {
namespace {

float take_epsilon(SourceNode& node, float fallback = 1e-5F) {
  return node.attributes.take_float("epsilon", fallback);
}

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
    if (node.output_count == 1 && x->type == scale->type && x->type != DataType::float64) {
      return {x.apply(is_centred ? "LayerNormalization" : "RMSNormalization", {scale, bias},
                      {{"axis", axis}, {"epsilon", epsilon}})};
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

Expr with_channels(SourceNode& node) {
  const Expr x = node.input(0).floating("the input");
  if (x->rank() < 2) fail("the input {} needs batch and channel axes", x->shape);
  return x;
}

/// A group norm, or without `groups` an instance norm, with the node's scale and bias.
Expr over_groups(SourceNode& node, Expr x, std::optional<int64_t> groups) {
  const Expr operand = node.input(1)->type == x->type ? x : x.widened();
  Attributes attributes{{"epsilon", take_epsilon(node)}};
  if (groups) attributes.emplace("num_groups", *groups);
  const Values lists{node.input(1).cast(operand->type), node.input(2).cast(operand->type)};
  return operand.apply(groups ? "GroupNormalization" : "InstanceNormalization", lists, attributes)
      .cast(x->type);
}

Values instance_normalization(SourceNode& node) {
  return {over_groups(node, with_channels(node), std::nullopt)};
}

Values group_normalization(SourceNode& node) {
  const Expr x = with_channels(node);
  const auto groups = node.attributes.take_required<int64_t>("num_groups");
  node.attributes.take<int64_t>("stash_type");  // Statistics are never narrower than FP32.
  // Opset 18 has a scale and a bias for each group.
  for (size_t i = 1; node.opset < 21 && i <= 2; ++i) {
    const Dim width = node.divided(x.size(1), groups, "the channels");
    const Expr list = node.input(i).with_shape({groups}, "the scale or bias");
    node.inputs[i] = list.unsqueezed({1}).expanded({groups, width}).reshaped({x.size(1)});
  }
  return {over_groups(node, x, groups)};
}

/// ONNX Runtime's GroupNorm and SkipGroupNorm. Inputs: X, the scale, the bias, and for the latter a
/// residual, whole or one for each channel of each image, and a bias of X. Outputs: the result, and
/// the sum that was normalised.
Values fused_group_normalization(SourceNode& node) {
  const bool is_channels_last = node.attributes.take_flag("channels_last", true);
  const auto activation = node.attributes.take_required<int64_t>("activation");
  if (activation != 0 && activation != 1) {
    fail("activation is {}, but must be 0 for none or 1 for SiLU", activation);
  }
  const Ints to_plain = is_channels_last ? Ints{0, 3, 1, 2} : first_integers(4);
  const Ints back = is_channels_last ? Ints{0, 2, 3, 1} : first_integers(4);
  Expr sum = node.input(0).floating("the input").with_rank(4, "the input");
  const Shape plain = Strided::dense(sum->shape).transposed(to_plain).shape;
  const auto along_channels = [&](Expr list, const Dim& images) {
    return list.reshaped(Strided::dense({images, plain[1], 1, 1}).transposed(back).shape);
  };
  if (Expr skip = node.optional_input(3)) {
    if (skip->rank() == 2) {
      skip = along_channels(skip.with_shape({plain[0], plain[1]}, "the residual"), plain[0]);
    }
    sum = (sum + skip).with_shape(sum->shape, "the input plus the residual");
  }
  if (const Expr bias = node.optional_input(4)) {
    sum = sum + along_channels(bias.with_shape({plain[1]}, "the input's bias"), 1);
  }
  Expr y =
      over_groups(node, sum.transposed(to_plain), node.attributes.take_required<int64_t>("groups"));
  if (activation == 1) y = y * y.apply("Sigmoid");
  return {y.transposed(back), sum};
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
    {"com.microsoft.GroupNorm", 3, fused_group_normalization},
    {"com.microsoft.QEmbedLayerNormalization", 18, quantized_embed_layer_normalization},
    {"com.microsoft.SkipGroupNorm", 5, fused_group_normalization},
    {"com.microsoft.SkipLayerNormalization", 5, skip_normalization(true)},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, skip_normalization(false)},
};

}  // namespace
}  // namespace ingot::onnx
