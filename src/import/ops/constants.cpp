// Constant and Identity, which add no node.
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

const Registered<Translation> constant_translations{
    {"Constant", 0, constant},
    {"Identity", 1, identity},
};

}  // namespace
}  // namespace ingot::onnx
