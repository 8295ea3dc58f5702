// Formulas over a graph's values, for operators that are spelt with simpler ones.
#pragma once

#include "ops/node_builder.h"

namespace ingot {

using Values = std::vector<Value*>;

/// A value, or none, and the builder to which each operation on it adds nodes. Negative axes count
/// from the end, and a plain number takes the type of the other operand.
class Expr {
 public:
  Expr() = default;
  Expr(NodeBuilder& build, Value* value) : build_(&build), value_(value) {}

  operator Value*() const { return value_; }  // NOLINT(google-explicit-constructor)
  Value* operator->() const { return value_; }
  Dim size(int64_t axis) const { return value_->shape[checked_axis(axis, value_->rank())]; }

  /// Applies an operator to this value and `others`.
  Expr apply(const std::string& op_type, Values others = {}, Attributes attributes = {}) const;
  /// A scalar of this value's type.
  Expr number(double content) const;

  Expr cast(DataType type) const;
  /// As FP32 if it is of a 16-bit floating-point type, and otherwise as it is.
  Expr widened() const;
  Expr reshaped(const Shape& shape) const;
  Expr expanded(const Shape& shape) const;
  Expr transposed(const Ints& permutation) const;
  Expr with_last_axes_swapped() const;
  Expr unsqueezed(const Ints& axes) const;
  Expr sliced(int64_t axis, const Dim& start, const Dim& end, int64_t step = 1) const;
  Expr padded(int64_t axis, const Dim& before, const Dim& after, double fill = 0) const;
  Expr joined(int64_t axis, const Values& others) const;
  Expr gathered(Value* indices, int64_t axis = 0) const;
  /// Keeps the axes, at size 1. With no axes, each element is reduced on its own.
  Expr reduced(const std::string& op_type, const Ints& axes) const;
  /// Where, with this value as the condition.
  Expr choose(Value* if_true, Value* if_false) const { return apply("Where", {if_true, if_false}); }

  /// These check an input, which errors call `name`. Dynamic sizes are checked by the run.
  Expr with_rank(int64_t rank, std::string_view name) const;
  Expr with_shape(const Shape& shape, std::string_view name) const;
  Expr floating(std::string_view name) const;

 private:
  NodeBuilder* build_ = nullptr;
  Value* value_ = nullptr;
};

inline Expr operator+(Expr a, Expr b) { return a.apply("Add", {b}); }
inline Expr operator-(Expr a, Expr b) { return a.apply("Sub", {b}); }
inline Expr operator*(Expr a, Expr b) { return a.apply("Mul", {b}); }
inline Expr operator/(Expr a, Expr b) { return a.apply("Div", {b}); }
inline Expr operator+(Expr a, double b) { return a + a.number(b); }
inline Expr operator-(Expr a, double b) { return a - a.number(b); }
inline Expr operator*(Expr a, double b) { return a * a.number(b); }
inline Expr operator/(Expr a, double b) { return a / a.number(b); }

inline Expr plus_optional(Expr a, Expr b) { return b ? a + b : a; }
inline Expr matmul(Expr a, Expr b) { return a.apply("MatMul", {b}); }
inline Expr equal(Expr a, Expr b) { return a.apply("Equal", {b}); }
inline Expr less(Expr a, Expr b) { return a.apply("Less", {b}); }
inline Expr at_most(Expr a, Expr b) { return a.apply("LessOrEqual", {b}); }

/// `first`, `first` + 1, and so on, up to but not including `end`.
Ints axes_between(int64_t first, int64_t end);

}  // namespace ingot
