// Constants, and arithmetic that is spelt with binary operators.
#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

Values identity(SourceNode& node) { return {node.input(0)}; }

Values constant(SourceNode& node) {
  AttributeReader& attributes = node.attributes;
  for (const char* name : {"value", "sparse_value"}) {
    if (const auto value = attributes.take<Tensor>(name)) return {node.constant(*value)};
  }
  if (const auto value = attributes.take<float>("value_float")) {
    return {node.build.scalar(DataType::float32, *value)};
  }
  if (const auto value = attributes.take<int64_t>("value_int")) return {node.integer(*value)};
  if (const auto values = attributes.take<Ints>("value_ints")) {
    return {node.constant(integer_tensor(*values))};
  }
  if (auto values = attributes.take<std::vector<float>>("value_floats")) {
    const Tensor list = borrowed_tensor(DataType::float32, {std::ssize(*values)}, values->data());
    return {node.constant(list.clone())};
  }
  attributes.expect_nothing_left();
  fail("it has no value");
}

Values cast_like(SourceNode& node) {
  Attributes attributes = node.attributes.take_rest();
  attributes["to"] = static_cast<int64_t>(node.input(1)->type);
  return {node.input(0).apply("Cast", {}, attributes)};
}

Values clip(SourceNode& node) {
  if (node.opset < 11) node.limit_inputs(1);
  Expr result = node.input(0);
  for (const auto& [index, name, op_type] : {std::tuple(1, "min", "Max"), {2, "max", "Min"}}) {
    Expr bound = node.optional_input(index);
    const auto given = node.opset < 11 ? node.attributes.take<float>(name) : std::nullopt;
    if (given) bound = result.number(*given);
    if (bound) result = result.apply(op_type, {bound});
  }
  return {result};
}

Expr chain(SourceNode& node, const char* op_type) {
  Expr result = node.input(0);
  for (size_t i = 1; i < node.inputs.size(); ++i) result = result.apply(op_type, {node.input(i)});
  return result;
}

auto chain_of(const char* op_type) {
  return [=](SourceNode& node) -> Values { return {chain(node, op_type)}; };
}

Values mean(SourceNode& node) {
  return {chain(node, "Add") / static_cast<double>(node.inputs.size())};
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

auto over_spatial_axes(const char* op_type) {
  return [=](SourceNode& node) -> Values {
    const Expr x = node.input(0);
    if (x->rank() < 2) fail("the input {} needs batch and channel axes", x->shape);
    return {x.reduced(op_type, axes_between(2, x->rank()))};
  };
}

}  // namespace

Translations basic_translations() {
  return {

      {"CastLike", 2, cast_like},
      {"Clip", 3, clip},
      {"Constant", 0, constant},

      {"Gemm", 3, gemm},
      {"GlobalAveragePool", 1, over_spatial_axes("ReduceMean")},
      {"GlobalMaxPool", 1, over_spatial_axes("ReduceMax")},
      {"Identity", 1, identity},
      {"Max", any_number, chain_of("Max")},
      {"Mean", any_number, mean},
      {"Min", any_number, chain_of("Min")},
      {"Sum", any_number, chain_of("Add")},
  };
}

}  // namespace ingot::onnx
