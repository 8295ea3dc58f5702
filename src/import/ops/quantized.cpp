// Quantised operators, spelt with QuantizeLinear and DequantizeLinear around real ones.
#include "import/ops/layout.h"

namespace ingot::onnx {
namespace {

/// Three inputs from `first` on are quantised values, scale and zero point. A list of scales runs
/// along `axis`.
Expr dequantized(SourceNode& node, size_t first, int64_t axis) {
  const Expr stored = node.input(first);
  const Expr scale = node.input(first + 1).cast(DataType::float32);
  const Expr zero_point = node.optional_input(first + 2);
  if (scale->rank() <= 1) {
    return stored.apply("DequantizeLinear", {scale, zero_point}, {{"axis", axis}});
  }
  const Expr real = stored.cast(DataType::float32);
  return (zero_point ? real - zero_point.cast(DataType::float32) : real) * scale;
}

Expr quantized(SourceNode& node, Expr real, size_t scale_input, int64_t axis) {
  const Expr scale = node.input(scale_input).cast(DataType::float32);
  const Expr zero_point = node.optional_input(scale_input + 1);
  Attributes attributes{{"axis", axis}};
  if (!zero_point) attributes["output_dtype"] = static_cast<int64_t>(node.input(0)->type);
  return real.apply("QuantizeLinear", {scale, zero_point}, attributes);
}

Values qlinear_matmul(SourceNode& node) {
  const Expr a = dequantized(node, 0, -2);
  return {quantized(node, matmul(a, dequantized(node, 3, -1)), 6, -2)};
}

Values qlinear_conv(SourceNode& node) {
  const Expr x = dequantized(node, 0, 1);
  const Expr weights = dequantized(node, 3, 0);
  Expr bias = node.optional_input(8);
  if (bias) {
    const Expr scale = node.input(1) * node.input(4);
    bias = bias.apply("DequantizeLinear", {scale}, {{"axis", int64_t{0}}});
  }
  return {quantized(node, x.apply("Conv", {weights, bias}, node.attributes.take_rest()), 6, 1)};
}

/// The quantised values of `x` in uint8, then their scale and zero point.
Values quantize_dynamically(Expr x) {
  const auto extreme = [&](const char* reduction, const char* with_zero) {
    return x.apply(reduction, {}, {{"keepdims", int64_t{0}}}).apply(with_zero, {x.number(0)});
  };
  const Expr low = extreme("ReduceMin", "Min");
  const Expr span = extreme("ReduceMax", "Max") - low;
  const Expr scale = equal(span, x.number(0)).choose(x.number(1), span / 255);
  const Expr zero_point = low.apply("Neg").apply("QuantizeLinear", {scale});
  return {x.apply("QuantizeLinear", {scale, zero_point}), scale, zero_point};
}

Values dynamic_quantize_linear(SourceNode& node) {
  return quantize_dynamically(node.input(0).floating("the input"));
}

/// Inputs: A, B, their scales, their zero points and a bias.
Values matmul_integer_to_float(SourceNode& node) {
  const Expr scale = node.input(2) * node.input(3);
  const Expr sums = node.input(0).apply(
      "MatMulInteger", {node.input(1), node.optional_input(4), node.optional_input(5)});
  return {plus_optional(sums.cast(scale->type) * scale, node.optional_input(6))};
}

/// Inputs: a real A, then B with its scale and zero point, and a bias.
Values dynamic_quantize_matmul(SourceNode& node) {
  const Values a = quantize_dynamically(node.input(0));
  node.inputs = {a[0],
                 node.input(1),
                 a[1],
                 node.input(2),
                 a[2],
                 node.optional_input(3),
                 node.optional_input(4)};
  return matmul_integer_to_float(node);
}

/// Each operand takes three inputs, and the result's scale and zero point follow.
auto between_quantized(const char* op_type, size_t operand_count) {
  return [=](SourceNode& node) -> Values {
    const bool has_channels_last = node.attributes.take_flag("channels_last", false);
    if (has_channels_last) node.inputs[0] = channels_first(node.input(0));
    Values operands;
    for (size_t i = 0; i < operand_count; ++i) operands.push_back(dequantized(node, 3 * i, 1));
    const Expr real = node.spell(op_type, operands, node.attributes.take_rest());
    const Expr result = quantized(node, real, 3 * operand_count, 1);
    return {has_channels_last ? channels_last(result) : result};
  };
}

/// Its axis is the last by default, also where its opset's Softmax has another.
Values qlinear_softmax(SourceNode& node) {
  const int64_t opset = node.attributes.take_int("opset", graph_opset);
  const Attributes attributes{{"axis", node.attributes.take_int("axis", -1)}};
  return {
      quantized(node, node.spell("Softmax", {dequantized(node, 0, 1)}, attributes, opset), 3, 1)};
}

Values qlinear_where(SourceNode& node) {
  const Expr real = node.input(0).choose(dequantized(node, 1, 1), dequantized(node, 4, 1));
  node.inputs[0] = node.input(1);  // Without a zero point, the result has this one's type.
  return {quantized(node, real, 7, 1)};
}

/// An LSTM's inputs, with W and R quantised and transposed, and then the scale and zero point of
/// each. ONNX Runtime also rounds the input and the state to 8 bits at each step; here they stay.
Values dynamic_quantize_lstm(SourceNode& node) {
  constexpr size_t lstm_inputs = 8;
  const auto real_weights = [&](size_t input, size_t scale_input) {
    const Expr stored = node.input(input).with_rank(3, "the weights");
    const auto for_columns = [&](Expr numbers) {
      const Dim columns = numbers->rank() == 2 ? numbers.size(1) : 1;
      return numbers.cast(DataType::float32).reshaped({stored.size(0), 1, columns});
    };
    const Expr centred = stored.cast(DataType::float32) - for_columns(node.input(scale_input + 1));
    return (centred * for_columns(node.input(scale_input))).with_last_axes_swapped();
  };
  const Expr input_weights = real_weights(1, lstm_inputs);
  node.inputs[2] = real_weights(2, lstm_inputs + 2);
  node.inputs[1] = input_weights;
  node.inputs.resize(lstm_inputs);
  node.op_type = "LSTM";
  return translate(node);
}

Values qlinear_concat(SourceNode& node) {
  Values parts;
  for (size_t i = 2; i < node.inputs.size(); i += 3) parts.push_back(dequantized(node, i, 1));
  return {quantized(node, node.spell("Concat", parts, node.attributes.take_rest()), 0, 1)};
}

Values qgemm(SourceNode& node) {
  Attributes attributes = node.attributes.take_rest();
  AttributeReader reader(attributes);
  attributes["beta"] = reader.take_float("alpha", 1);
  const Expr a = dequantized(node, 0, 1);
  const Expr b = dequantized(node, 3, reader.take_flag("transB", false) ? 0 : 1);
  Expr bias = node.optional_input(6);
  if (bias) {
    bias = bias.apply("DequantizeLinear", {node.input(1) * node.input(4)}, {{"axis", int64_t{-1}}});
  }
  const Expr real = node.spell("Gemm", {a, b, bias}, attributes);
  return {node.optional_input(7) ? quantized(node, real, 7, 1) : real};
}

auto in_default_domain(const char* op_type) {
  return [=](SourceNode& node) {
    node.op_type = op_type;
    return node.unchanged();
  };
}

const Registered<Translation> quantized_translations{
    {"DynamicQuantizeLinear", 1, dynamic_quantize_linear},
    {"QLinearConv", 9, qlinear_conv},
    {"QLinearMatMul", 8, qlinear_matmul},
    {"com.microsoft.DequantizeLinear", 3, in_default_domain("DequantizeLinear")},
    {"com.microsoft.DynamicQuantizeLSTM", 12, dynamic_quantize_lstm},
    {"com.microsoft.DynamicQuantizeMatMul", 5, dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 7, matmul_integer_to_float},
    {"com.microsoft.QGemm", 9, qgemm},
    {"com.microsoft.QLinearAdd", 8, between_quantized("Add", 2)},
    {"com.microsoft.QLinearAveragePool", 5, between_quantized("AveragePool", 1)},
    {"com.microsoft.QLinearConcat", any_number, qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 5, between_quantized("GlobalAveragePool", 1)},
    {"com.microsoft.QLinearLeakyRelu", 5, between_quantized("LeakyRelu", 1)},
    {"com.microsoft.QLinearMul", 8, between_quantized("Mul", 2)},
    {"com.microsoft.QLinearSigmoid", 5, between_quantized("Sigmoid", 1)},
    {"com.microsoft.QLinearSoftmax", 5, qlinear_softmax},
    {"com.microsoft.QLinearWhere", 9, qlinear_where},
    {"com.microsoft.QuantizeLinear", 3, in_default_domain("QuantizeLinear")},
};

}  // namespace
}  // namespace ingot::onnx
