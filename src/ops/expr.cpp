#include "ops/expr.h"

#include "ops/control/check.h"

namespace ingot {

Expr Expr::apply(const std::string& op_type, Values others, Attributes attributes) const {
  others.insert(others.begin(), value_);
  return {*build_, build_->add(op_type, std::move(others), std::move(attributes))};
}

Expr Expr::number(double content) const { return {*build_, build_->scalar(value_->type, content)}; }

Expr Expr::cast(DataType type) const {
  if (value_->type == type) return *this;
  return apply("Cast", {}, {{"to", static_cast<int64_t>(type)}});
}

Expr Expr::widened() const {
  const bool is_narrow = value_->type == DataType::float16 || value_->type == DataType::bfloat16;
  return is_narrow ? cast(DataType::float32) : *this;
}

Expr Expr::reshaped(const Shape& shape) const {
  if (shape == value_->shape) return *this;
  return apply("Reshape", {build_->integers(shape)}, {{"allowzero", int64_t{1}}});
}

Expr Expr::expanded(const Shape& shape) const {
  return shape == value_->shape ? *this : apply("Expand", {build_->integers(shape)});
}

Expr Expr::transposed(const Ints& permutation) const {
  if (permutation == first_integers(value_->rank())) return *this;
  return apply("Transpose", {}, {{"perm", permutation}});
}

Expr Expr::with_last_axes_swapped() const {
  Ints permutation = first_integers(value_->rank());
  std::swap(permutation[checked_axis(-2, value_->rank())], permutation.back());
  return transposed(permutation);
}

Expr Expr::unsqueezed(const Ints& axes) const {
  return axes.empty() ? *this : apply("Unsqueeze", {build_->integers(to_shape(axes))});
}

Expr Expr::sliced(int64_t axis, const Dim& start, const Dim& end, int64_t step) const {
  return apply("Slice", {build_->integers({start}), build_->integers({end}),
                         build_->integers({axis}), build_->integers({step})});
}

Expr Expr::padded(int64_t axis, const Dim& before, const Dim& after, double fill) const {
  if (before == 0 && after == 0) return *this;
  return apply("Pad", {build_->integers({before, after}), number(fill), build_->integers({axis})});
}

Expr Expr::joined(int64_t axis, const Values& others) const {
  return others.empty() ? *this : apply("Concat", others, {{"axis", axis}});
}

Expr Expr::gathered(Value* indices, int64_t axis) const {
  return apply("Gather", {indices}, {{"axis", axis}});
}

Expr Expr::reduced(const std::string& op_type, const Ints& axes) const {
  return apply(op_type, {build_->integers(to_shape(axes))}, {{"noop_with_empty_axes", int64_t{1}}});
}

Expr Expr::with_rank(int64_t rank, std::string_view name) const {
  if (value_->rank() != rank) fail("{} must have {} axes, but is {}", name, rank, value_->shape);
  return *this;
}

Expr Expr::with_shape(const Shape& shape, std::string_view name) const {
  if (shape.size() != value_->shape.size()) {
    fail("{} must be {}, but is {}", name, shape, value_->shape);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    add_check(*build_, {Requirement::Kind::equal,
                        shape[axis],
                        value_->shape[axis],
                        text("{} must be {{}}, but is {{}}", name),
                        {shape, value_->shape}});
  }
  return reshaped(shape);
}

Expr Expr::floating(std::string_view name) const {
  if (!is_floating(value_->type)) fail("{} must be floating-point, but is {}", name, value_->type);
  return *this;
}

Ints axes_between(int64_t first, int64_t end) {
  Ints axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace ingot
