#include "rewrite/positions.h"

#include <algorithm>

#include "ops/math/elementwise.h"
#include "ops/tensor/concat.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

// Positions stay far from where integers wrap around.
constexpr int64_t farthest_position = int64_t{1} << 30;

bool is_near(const Dim& number) {
  return !number.is_static() ||
         (number.value() >= -farthest_position && number.value() <= farthest_position);
}

bool is_near(const Strided& positions) {
  return is_near(positions.offset) &&
         std::ranges::all_of(positions.strides, [](const Dim& stride) { return is_near(stride); });
}

std::optional<Strided> positions_in(const Tensor& tensor) {
  if (tensor.element_count() == 0) return std::nullopt;
  const int64_t offset = integer_at(tensor, 0);
  if (!is_near(offset)) return std::nullopt;
  Ints strides = broadcast_strides(tensor.shape(), tensor.shape().size());
  for (int64_t& stride : strides) {
    if (!is_near(integer_at(tensor, stride))) return std::nullopt;
    stride = integer_at(tensor, stride) - offset;
  }
  for (Position at(tensor.shape()); at.is_valid(); at.advance()) {
    if (integer_at(tensor, at.flat()) != offset + at.offset(strides)) return std::nullopt;
  }
  return Strided{to_shape(tensor.shape()), to_shape(strides), offset};
}

/// One entry ahead of a run that it belongs to, as `torch.diff` has with `prepend`.
std::optional<Strided> joined_positions(const std::vector<Strided>& parts, size_t axis,
                                        const Shape& shape) {
  if (parts.size() != 2) return std::nullopt;
  const Strided& rest = parts[1];
  const Dim& length = parts[0].shape[axis];
  if (length != 1 && length != min_of(rest.shape[axis], 1)) return std::nullopt;
  Strided whole{shape, rest.strides, rest.offset - rest.strides[axis]};
  Strided first = parts[0];
  first.strides[axis] = rest.strides[axis];
  if (first.strides != whole.strides || first.offset != whole.offset) return std::nullopt;
  return whole;
}

/// `budget` bounds the nodes visited, as a graph that shares values can be huge as a tree.
std::optional<Strided> find_positions(const Value* value, EqualSizes& equal_sizes, int& budget) {
  if (--budget < 0 || (value->type != DataType::int64 && value->type != DataType::int32)) return {};
  if (value->constant) return positions_in(*value->constant);
  if (value->sizes && value->sizes->size() == 1) {
    return Strided{value->shape, Shape(value->rank()), value->sizes->front()};
  }
  const Node* node = value->producer;
  if (node == nullptr) return {};
  if (const Value* input = viewed_input(value)) {
    const auto positions = find_positions(input, equal_sizes, budget);
    return positions ? layout_of_view(value, *positions) : std::nullopt;
  }
  const bool broadcasts = node->as<Elementwise>() != nullptr;
  if (!broadcasts && node->op_type != "Range" && !node->as<Concat>()) return {};
  std::vector<Strided> operands;
  for (const Value* input : node->inputs) {
    const auto positions = find_positions(input, equal_sizes, budget);
    if (!positions || !is_near(*positions)) return {};
    operands.push_back(broadcasts ? broadcast_positions(*positions, value->shape, equal_sizes)
                                  : *positions);
  }
  if (const auto* concat = node->as<Concat>()) {
    return joined_positions(operands, concat->axis(value->rank()), value->shape);
  }
  if (!broadcasts) return Strided{value->shape, {operands[2].offset}, operands[0].offset};
  switch (node->as<Elementwise>()->function.op) {
    case ScalarOp::cast: return operands[0];
    case ScalarOp::neg: return scaled_positions(operands[0], -1);
    case ScalarOp::add: return sum_of_positions(operands[0], operands[1]);
    case ScalarOp::sub: return sum_of_positions(operands[0], scaled_positions(operands[1], -1));
    case ScalarOp::mul:
      if (is_uniform(operands[0])) std::swap(operands[0], operands[1]);
      if (!is_uniform(operands[1])) return {};
      return scaled_positions(operands[0], operands[1].offset);
    default: return {};
  }
}

}  // namespace

Strided broadcast_positions(Strided positions, const Shape& shape, EqualSizes& equal_sizes) {
  const size_t added = shape.size() - positions.shape.size();
  for (size_t axis = 0; axis < positions.shape.size(); ++axis) {
    Dim& size = positions.shape[axis];
    if (size == 1 || size == shape[added + axis] || positions.strides[axis] == 0) continue;
    equal_sizes.emplace_back(size, shape[added + axis]);
    size = shape[added + axis];
  }
  return positions.broadcast_to(shape);
}

bool is_uniform(const Strided& positions) {
  return std::ranges::all_of(positions.strides, [](const Dim& stride) { return stride == 0; });
}

Strided scaled_positions(Strided positions, const Dim& factor) {
  for (Dim& stride : positions.strides) stride = stride * factor;
  positions.offset = positions.offset * factor;
  return positions;
}

Strided sum_of_positions(Strided a, const Strided& b) {
  for (size_t axis = 0; axis < a.strides.size(); ++axis) {
    a.strides[axis] = a.strides[axis] + b.strides[axis];
  }
  a.offset = a.offset + b.offset;
  return a;
}

std::optional<Strided> positions_of(const Value* value, EqualSizes& equal_sizes) {
  int budget = 128;
  const auto positions = find_positions(value, equal_sizes, budget);
  return positions && is_near(*positions) ? positions : std::nullopt;
}

}  // namespace ingot
