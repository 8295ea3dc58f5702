// Arithmetic that is spelt with binary element-wise operators.
#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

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

const Registered<Translation> arithmetic_translations{
    {"CastLike", 2, cast_like},           {"Clip", 3, clip},
    {"Max", any_number, chain_of("Max")}, {"Mean", any_number, mean},
    {"Min", any_number, chain_of("Min")}, {"Sum", any_number, chain_of("Add")},
};

}  // namespace
}  // namespace ingot::onnx
