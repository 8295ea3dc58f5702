// Products and convolutions with extras, spelt around MatMul and Conv.
#include "import/ops/translate.h"
#include "ops/quant/block_matmul.h"

namespace ingot::onnx {
namespace {

Values grouped_matmul(SourceNode& node) {
  const Expr x = node.input(0).with_rank(2, "the input");
  Expr weights = node.input(1).with_rank(3, "the weights");
  if (node.attributes.take_int("transB", 0) != 0) weights = weights.with_last_axes_swapped();
  const Expr given = node.input(2).with_rank(2, "group_indices");
  const Expr groups = given.with_shape({x.size(0), given.size(1)}, "group_indices");
  // All groups' products take far less memory than a copy of the weights for each row would.
  const Expr all = matmul(x, weights).transposed({1, 0, 2});
  const Expr y = all.apply("GatherND", {groups.unsqueezed({2})}, {{"batch_dims", int64_t{1}}});
  const Expr bias = node.optional_input(3);
  if (!bias) return {y};
  return {y + bias.with_shape({weights.size(0), weights.size(2)}, "the bias").gathered(groups)};
}

Values causal_conv_with_state(SourceNode& node) {
  constexpr int64_t most_summed_taps = 16;
  const Expr x = node.input(0).with_rank(3, "the input");
  const Dim channels = x.size(1);
  const Dim taps = node.input(1).size(-1);
  const Expr weights = node.input(1).with_shape({channels, 1, taps}, "the weights").widened();
  const int64_t dilation = node.attributes.take_int("dilation", 1);
  if (!taps.is_static() || taps.value() < 1 || dilation < 1) {
    fail("the weights {} need a fixed, positive length, and dilation must be positive",
         weights->shape);
  }
  const Shape state{x.size(0), channels, (taps - 1) * dilation};
  const Expr past = node.optional_input(3);
  const Expr history = past ? past.with_shape(state, "past_state") : x.number(0).expanded(state);
  const Expr samples = history.joined(2, {x});
  Expr y;
  if (taps.value() > most_summed_taps && channels.is_static()) {
    y = samples.widened().apply("Conv", {weights},
                                {{"group", channels.value()}, {"dilations", Ints{dilation}}});
  } else {
    // A short sum is one pass that keeps the layout, and it works at length 0.
    for (int64_t tap = 0; tap < taps.value(); ++tap) {
      const Expr window = samples.sliced(2, tap * dilation, x.size(2) + tap * dilation);
      const Expr weight = weights.gathered(node.integer(tap), 2);
      y = plus_optional(window.reshaped(x->shape).widened() * weight, y);
    }
  }
  if (const Expr bias = node.optional_input(2)) {
    y = y + bias.with_shape({channels}, "the bias").widened().unsqueezed({1});
  }
  if (node.attributes.take_choice("activation", {"none", "silu", "swish"}) != 0) {
    y = y * y.apply("Sigmoid");
  }
  return {y.cast(x->type), samples.sliced(2, x.size(2), samples.size(2)).reshaped(state)};
}

Values fused_matmul(SourceNode& node) {
  const auto operand = [&](size_t index, const std::string& side) {
    Expr x = node.input(index);
    if (node.attributes.take_flag("transBatch" + side, false) && x->rank() > 2) {
      Ints permutation = axes_between(1, x->rank() - 1);
      permutation.insert(permutation.end(), {0, x->rank() - 1});
      x = x.transposed(permutation);
    }
    const bool is_transposed = node.attributes.take_flag("trans" + side, false);
    return is_transposed && x->rank() > 1 ? x.with_last_axes_swapped() : x;
  };
  const Expr a = operand(0, "A");
  const Expr product = matmul(a, operand(1, "B"));
  return {product * node.attributes.take_float("alpha", 1)};
}

Values gemm_fast_gelu(SourceNode& node) {
  const Expr product = matmul(node.input(0), node.input(1));
  return {node.spell("com.microsoft.FastGelu", {product, node.optional_input(2)})};
}

Values fused_gemm(SourceNode& node) {
  const std::string activation =
      node.attributes.take<std::string>("activation").value_or("Identity");
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto value = node.attributes.take<float>("activation_" + name)) {
      parameters[name] = *value;
    }
  }
  const Expr sum = node.spell("Gemm", node.inputs, node.attributes.take_rest());
  return {node.spell(activation, {sum}, parameters)};
}

Values fused_conv(SourceNode& node) {
  const std::string activation =
      node.attributes.take<std::string>("activation").value_or("Identity");
  const auto given = node.attributes.take<std::vector<float>>("activation_params");
  const bool clips = activation == "Clip";
  const std::vector<std::string> names{clips ? "min" : "alpha", clips ? "max" : "beta"};
  if (given && given->size() > names.size()) fail("activation_params has too many entries");
  Attributes parameters;
  for (size_t i = 0; given && i < given->size(); ++i) parameters[names[i]] = (*given)[i];
  const Expr sum = node.spell("Conv", {node.input(0), node.input(1), node.optional_input(2)},
                              node.attributes.take_rest());
  constexpr int64_t opset_with_clip_attributes = 10;
  return {node.spell(activation, {plus_optional(sum, node.optional_input(3))}, parameters,
                     opset_with_clip_attributes)};
}

/// Empty unless the weights are constants of a width that has an operator.
Expr block_quantized_matmul(SourceNode& node, const BlockQuantization& format, int64_t columns) {
  Values inputs{node.input(0)};
  if (!BlockQuantization::has_bits(format.bits) || !fits_in_float(inputs[0]->type)) return {};
  for (const Expr given : {node.input(1), node.input(2), node.optional_input(3)}) {
    if (!given) continue;
    if (!given->constant) return {};
    const int64_t count = given->constant->element_count();
    if (columns < 1 || count % columns != 0)
      fail("{} does not hold N = {} rows", given->shape, columns);
    inputs.push_back(node.constant(given->constant->reshaped({columns, count / columns})));
  }
  return node.expr(node.build.add(BlockQuantizedMatMul::op_type, inputs, format.attributes()));
}

/// B is [columns, blocks, bytes]: codes of `bits` bits, with a scale and a zero point a block.
Values matmul_n_bits(SourceNode& node) {
  if (node.optional_input(4)) fail("g_idx is not supported");
  if (node.attributes.take_int("weight_prepacked", 0) != 0) {
    fail("the weights are packed for ONNX Runtime's CUDA kernels; export the model for the CPU");
  }
  constexpr int64_t int8_level = 4;
  const bool allows_8_bits = node.attributes.take_int("accuracy_level", 0) == int8_level;
  const auto depth = node.attributes.take_required<int64_t>("K");
  const auto columns = node.attributes.take_required<int64_t>("N");
  const auto block_size = node.attributes.take_required<int64_t>("block_size");
  const int64_t bits = node.attributes.take_int("bits", 4);
  if (depth < 1 || block_size < 1 || bits < 1 || bits > 8) {
    fail("K and block_size must be positive, and bits from 1 to 8");
  }
  const BlockQuantization format{depth, bits, block_size, DataType::undefined, allows_8_bits};
  if (const Expr product = block_quantized_matmul(node, format, columns)) {
    return {plus_optional(product, node.optional_input(5))};
  }
  const Dim blocks = floor_div(depth - 1, block_size) + 1;
  const Expr a = node.input(0);
  const auto unpacked = [&](Expr bytes, const Dim& count) {
    return bytes.reshaped({columns, -1})
        .apply("Unpack", {node.integer(count)}, {{"bits", bits}})
        .cast(a->type);
  };
  const Shape per_block{columns, blocks, 1};
  const Expr stored =
      unpacked(node.input(1), blocks * block_size).reshaped({columns, blocks, block_size});
  Expr zero_points = a.number(static_cast<double>(int64_t{1} << (bits - 1)));
  if (const Expr given = node.optional_input(3)) {
    zero_points = (is_floating(given->type) ? given : unpacked(given, blocks)).reshaped(per_block);
  }
  const Expr centred = stored - zero_points;
  const Expr weights = (centred * node.input(2).reshaped(per_block))
                           .reshaped({columns, blocks * block_size})
                           .sliced(1, 0, depth);
  return {plus_optional(matmul(a, weights.with_last_axes_swapped()), node.optional_input(5))};
}

Values gemm(SourceNode& node) {
  const auto matrix = [&](size_t index, const char* flag) {
    const Expr value = node.input(index);
    const bool takes_any_rank = index == 0 && node.opset >= 29;
    if (value->rank() != 2 && !takes_any_rank) {
      fail("input {} must be a matrix, but is {}", index, value->shape);
    }
    const bool is_transposed = node.attributes.take_int(flag, 0) != 0;
    return is_transposed && value->rank() > 1 ? value.with_last_axes_swapped() : value;
  };
  const Expr a = matrix(0, "transA");
  const Expr product = matmul(a, matrix(1, "transB"));
  const float alpha = node.attributes.take_float("alpha", 1);
  const float beta = node.attributes.take_float("beta", 1);
  const Expr addend = node.optional_input(2);
  const bool adds = addend && beta != 0;
  // Integers are scaled as real numbers, and the sum is truncated.
  const bool is_scaled = alpha != 1 || (adds && beta != 1);
  const auto scaled = [&](Expr value, float factor) {
    if (is_scaled && !is_floating(value->type)) value = value.cast(DataType::float64);
    return factor == 1 ? value : value * factor;
  };
  Expr sum = scaled(product, alpha);
  if (adds) sum = sum + scaled(addend, beta);
  if (sum->rank() > product->rank() ||
      (is_static(sum->shape) && is_static(product->shape) && sum->shape != product->shape)) {
    fail("C {} cannot broadcast to {}", addend->shape, product->shape);
  }
  return {sum.cast(product->type)};
}

const Registered<Translation> product_translations{
    {"Gemm", 3, gemm},
    {"CausalConvWithState", 4, causal_conv_with_state},
    {"GroupedMatMul", 4, grouped_matmul},
    {"com.microsoft.FusedConv", 4, fused_conv},
    {"com.microsoft.FusedGemm", 3, fused_gemm},
    {"com.microsoft.FusedMatMul", 2, fused_matmul},
    {"com.microsoft.GemmFastGelu", 3, gemm_fast_gelu},
    {"com.microsoft.MatMulNBits", 6, matmul_n_bits},
};

}  // namespace
}  // namespace ingot::onnx
