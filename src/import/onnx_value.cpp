#include "import/onnx_value.h"

#include <utility>

#include "ops/control/sequence.h"
#include "ops/math/elementwise.h"

namespace ingot::onnx {
namespace {

Value* flattened(Value* tensor, NodeBuilder& build) {
  return build.add("Reshape", {tensor, build.integers({product(tensor->shape)})},
                   {{"allowzero", int64_t{1}}});
}

Value* row_of(const Value* tensor, NodeBuilder& build) {
  return build.sizes(shape_row(tensor->shape), DataType::int64, {1, shape_row_length});
}

Value* end_to_end(const Values& parts, NodeBuilder& build) {
  return build.add("Concat", parts, {{"axis", int64_t{0}}});
}

bool is_known_absent(const OnnxValue& item) {
  return item.presence != nullptr && item.presence->known_scalar() == 0.0;
}

}  // namespace

CommonShape CommonShape::of(const Shape& shape) {
  Ints sizes;
  for (const Dim& size : shape) sizes.push_back(size.is_static() ? size.value() : -1);
  return {true, sizes};
}

CommonShape CommonShape::declared(const ValueProto& value) {
  if (!value.shape) return {true, std::nullopt};
  Ints sizes;
  for (const Dimension& dimension : *value.shape) sizes.push_back(dimension.size.value_or(-1));
  return {true, sizes};
}

CommonShape CommonShape::joined(const CommonShape& other) const {
  if (!has_tensors || !other.has_tensors) return has_tensors ? *this : other;
  if (!sizes || !other.sizes || sizes->size() != other.sizes->size()) return {true, std::nullopt};
  Ints shared = *sizes;
  for (size_t axis = 0; axis < shared.size(); ++axis) {
    if (shared[axis] != (*other.sizes)[axis]) shared[axis] = -1;
  }
  return {true, shared};
}

OnnxValue OnnxValue::absent(const ValueProto& declared, NodeBuilder& build) {
  OnnxValue item{Kind::list, {}, type_attribute(declared.element_type)};
  if (!declared.is_sequence) {
    const Ints shape(declared.shape ? declared.shape->size() : 0);
    item = of(build.constant(filled_tensor(item.type, shape, 0)));
  }
  item.presence = build.scalar(DataType::boolean, 0);
  return item;
}

Value* OnnxValue::tensor() const {
  if (is_sequence() || presence != nullptr)
    fail("{} is given where a tensor is needed", description());
  return parts.front();
}

std::string OnnxValue::description() const {
  return text("{} {} of {}", presence != nullptr ? "an optional" : "a",
              is_sequence() ? "sequence" : "tensor", type);
}

Values OnnxValue::values() const {
  Values all = parts;
  if (presence != nullptr) all.push_back(presence);
  return all;
}

OnnxValue OnnxValue::taking(std::span<Value* const>& source) const {
  OnnxValue item = *this;
  const auto next = [&] { return std::exchange(source, source.subspan(1)).front(); };
  for (Value*& part : item.parts) part = next();
  if (presence != nullptr) item.presence = next();
  return item;
}

OnnxValue OnnxValue::packed(NodeBuilder& build) const {
  if (kind != Kind::list) return *this;
  OnnxValue item{Kind::packed, {}, type, {}, presence};
  Values elements;
  Values rows;
  for (Value* part : parts) {
    elements.push_back(flattened(part, build));
    rows.push_back(row_of(part, build));
    item.common = item.common.joined(CommonShape::of(part->shape));
  }
  item.parts = parts.empty()
                   ? Values{build.constant(Tensor(type, {0})),
                            build.constant(Tensor(DataType::int64, {0, shape_row_length}))}
                   : Values{end_to_end(elements, build), end_to_end(rows, build)};
  return item;
}

OnnxValue OnnxValue::widened_for(const OnnxValue& other, NodeBuilder& build) const {
  if (is_sequence() != other.is_sequence() || type != other.type) {
    fail("one value is both {} and {}", description(), other.description());
  }
  OnnxValue item = packed(build);
  item.common = item.common.joined(other.common);
  if (presence == nullptr && other.presence != nullptr) {
    item.presence = build.scalar(DataType::boolean, 1);
  }
  if (!is_sequence() && is_known_absent(item) && !is_known_absent(other)) {
    item.parts = {build.constant(filled_tensor(type, Ints(other.parts[0]->shape.size()), 0))};
  }
  return item;
}

OnnxValue OnnxValue::unwrapped(NodeBuilder& build) const {
  const bool needs_check = presence != nullptr && presence->known_scalar() != 1.0;
  OnnxValue item = needs_check ? packed(build) : *this;
  if (needs_check) {
    item.parts.back() = build.add("ingot.OptionalGetElement", {item.parts.back(), presence});
  }
  item.presence = nullptr;
  return item;
}

OnnxValue OnnxValue::appended(Value* tensor, NodeBuilder& build) const {
  return followed_by(OnnxValue{Kind::list, {tensor}, type}.packed(build), build);
}

OnnxValue OnnxValue::followed_by(const OnnxValue& other, NodeBuilder& build) const {
  return {Kind::packed,
          {end_to_end({parts[0], other.parts[0]}, build),
           end_to_end({parts[1], other.parts[1]}, build)},
          type,
          common.joined(other.common)};
}

Dim OnnxValue::length() const {
  return kind == Kind::list ? std::ssize(parts) : parts[1]->shape[0];
}

Values values_of(const OnnxValues& items) {
  Values all;
  for (const OnnxValue& item : items) {
    for (Value* value : item.values()) all.push_back(value);
  }
  return all;
}

}  // namespace ingot::onnx
