#include "ops/operator.h"

#include <algorithm>

namespace ingot {

InputInfos::InputInfos(std::vector<std::optional<ValueInfo>> infos) : owned_(std::move(infos)) {
  point_at_owned();
}

InputInfos::InputInfos(InputTensors tensors) {
  for (const Tensor& tensor : tensors) {
    owned_.push_back(is_present(tensor) ? std::optional(ValueInfo::of(tensor)) : std::nullopt);
  }
  point_at_owned();
}

void InputInfos::point_at_owned() {
  for (const auto& info : owned_) infos_.push_back(info ? &*info : nullptr);
}

const ValueInfo& InputInfos::operator[](size_t index) const {
  if (!has(index)) fail("input {} is required, but is missing", index);
  return *infos_[index];
}

std::optional<Shape> Inference::integers(size_t input) {
  require_index_type(input);
  auto known = inputs[input].known_integers();
  if (!known) size_deciding_inputs.push_back(input);
  return known;
}

const Tensor* Inference::content(size_t input) {
  if (const auto& constant = inputs[input].constant) return &*constant;
  size_deciding_inputs.push_back(input);
  return nullptr;
}

Shape Inference::unknown_shape(size_t rank) {
  Shape shape(rank);
  std::ranges::generate(shape, new_symbol_);
  return shape;
}

int64_t Inference::list_length(size_t input) const {
  constexpr int64_t longest_list = 1 << 16;
  const Shape& shape = inputs[input].shape;
  if (shape.size() > 1 || !is_static(shape) || product(shape).value() > longest_list) {
    fail("input {} must be a short list of fixed length, but has shape {}", input, shape);
  }
  return product(shape).value();
}

void Inference::require(Requirement requirement) {
  if (!requirement.left.is_static() || !requirement.right.is_static()) {
    requirements.push_back(std::move(requirement));
  } else if (!requirement.holds({})) {
    throw Error(requirement.explain(requirement.shapes));
  }
}

void Inference::require_equal(const Dim& a, const Dim& b, std::string message,
                              std::vector<Shape> shapes) {
  if (a != b) require({Requirement::Kind::equal, a, b, std::move(message), std::move(shapes)});
}

void Inference::require_at_least(const Dim& a, const Dim& b, std::string message,
                                 std::vector<Shape> shapes) {
  if ((a - b).is_never_negative()) return;
  require({Requirement::Kind::at_least, a, b, std::move(message), std::move(shapes)});
}

Shape Inference::broadcast(const Shape& a, const Shape& b, std::vector<Shape> shown) {
  if (shown.empty()) shown = {a, b};
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Dim left = back <= a.size() ? a[a.size() - back] : 1;
    const Dim right = back <= b.size() ? b[b.size() - back] : 1;
    if (left != right && left != 1 && right != 1) {
      require({Requirement::Kind::broadcastable, left, right, "shapes {} and {} cannot broadcast",
               shown});
    }
    const Dim size = broadcast_of(left, right);
    if (left != right && !left.is_static() && !right.is_static() &&
        (size == left || size == right)) {
      // A slice that has come out empty has no element to repeat.
      require_at_least(size == left ? right : left, min_of(size, 1),
                       "shapes {} and {} cannot broadcast", shown);
    }
    result[result.size() - back] = size;
  }
  return result;
}

void Inference::require_broadcast_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) fail("shape {} cannot broadcast to {}", from, to);
  const Shape joint = broadcast(from, to);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    require_equal(joint[axis], to[axis], "shape {} cannot broadcast to {}", {from, to});
  }
}

void Inference::require_shape(size_t input, const Shape& wanted, std::string_view name) {
  const Shape& given = inputs[input].shape;
  if (given.size() != wanted.size()) fail("{} must be {}, but is {}", name, wanted, given);
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    require_equal(given[axis], wanted[axis], text("{} must be {{}}, but is {{}}", name),
                  {wanted, given});
  }
}

void Inference::require_same_type(size_t first, size_t second) const {
  if (inputs[first].type == inputs[second].type) return;
  fail("inputs {} and {} must be of one type, but are {} and {}", first, second, inputs[first].type,
       inputs[second].type);
}

void Inference::require_floating(size_t input) const {
  if (is_floating(inputs[input].type)) return;
  fail("input {} must be floating-point, but is {}", input, inputs[input].type);
}

void Inference::require_index_type(size_t input) const {
  const DataType type = inputs[input].type;
  if (type == DataType::int64 || type == DataType::int32) return;
  fail("input {} must be int32 or int64, but is {}", input, type);
}

ValueInfo& Inference::add_output(DataType type, Shape shape) {
  return outputs.emplace_back(ValueInfo{type, std::move(shape), {}, {}});
}

size_t checked_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::vector<bool> axis_flags(const Ints& axes, int64_t rank) {
  std::vector<bool> flags(rank);
  for (const int64_t axis : axes) {
    if (flags[checked_axis(axis, rank)]) fail("the axes {} repeat one", axes);
    flags[checked_axis(axis, rank)] = true;
  }
  return flags;
}

Lanes::Lanes(const Ints& shape, size_t axis) : outer(1), length(shape[axis]), inner(1) {
  for (size_t i = 0; i < axis; ++i) outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) inner *= shape[i];
}

}  // namespace ingot
