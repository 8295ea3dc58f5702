// Formulas over a graph's values, for operators that are spelt with simpler ones.
#pragma once

#include "ops/node_builder.h"

namespace ingot {

using Values = std::vector<Value*>;

/// A value, or none, and the builder to which each operation on it adds nodes. Negative axes count
/// from the end, and a plain number takes the type of the other operand.
class Term {
 public:
  Term() = default;
  Term(NodeBuilder& build, Value* value) : build_(&build), value_(value) {}

  operator Value*() const { return value_; }  // NOLINT(google-explicit-constructor)
  Value* operator->() const { return value_; }
  Dim size(int64_t axis) const { return value_->shape[checked_axis(axis, value_->rank())]; }

  /// Applies an operator to this value and `others`.
  Term apply(const std::string& op_type, Values others = {}, Attributes attributes = {}) const;
  /// A scalar of this value's type.
  Term number(double content) const;

  Term cast(DataType type) const;
  /// As FP32 if it is of a 16-bit floating-point type, and otherwise as it is.
  Term widened() const;
  Term reshaped(const Shape& shape) const;
  Term expanded(const Shape& shape) const;
  Term transposed(const Ints& permutation) const;
  Term with_last_axes_swapped() const;
  Term unsqueezed(const Ints& axes) const;
  Term sliced(int64_t axis, const Dim& start, const Dim& end, int64_t step = 1) const;
  Term padded(int64_t axis, const Dim& before, const Dim& after, double fill = 0) const;
  Term joined(int64_t axis, const Values& others) const;
  Term gathered(Value* indices, int64_t axis = 0) const;
  /// Keeps the axes, at size 1. With no axes, each element is reduced on its own.
  Term reduced(const std::string& op_type, const Ints& axes) const;
  /// Where, with this value as the condition.
  Term choose(Value* if_true, Value* if_false) const { return apply("Where", {if_true, if_false}); }

  /// These check an input, which errors call `name`. Dynamic sizes are checked by the run.
  Term with_rank(int64_t rank, std::string_view name) const;
  Term with_shape(const Shape& shape, std::string_view name) const;
  Term floating(std::string_view name) const;

 private:
  NodeBuilder* build_ = nullptr;
  Value* value_ = nullptr;
};

inline Term operator+(Term a, Term b) { return a.apply("Add", {b}); }
inline Term operator-(Term a, Term b) { return a.apply("Sub", {b}); }
inline Term operator*(Term a, Term b) { return a.apply("Mul", {b}); }
inline Term operator/(Term a, Term b) { return a.apply("Div", {b}); }
inline Term operator+(Term a, double b) { return a + a.number(b); }
inline Term operator-(Term a, double b) { return a - a.number(b); }
inline Term operator*(Term a, double b) { return a * a.number(b); }
inline Term operator/(Term a, double b) { return a / a.number(b); }

inline Term plus_optional(Term a, Term b) { return b ? a + b : a; }
inline Term matmul(Term a, Term b) { return a.apply("MatMul", {b}); }
inline Term equal(Term a, Term b) { return a.apply("Equal", {b}); }
inline Term less(Term a, Term b) { return a.apply("Less", {b}); }
inline Term at_most(Term a, Term b) { return a.apply("LessOrEqual", {b}); }

/// `first`, `first` + 1, and so on, up to but not including `end`.
Ints axes_between(int64_t first, int64_t end);

}  // namespace ingot
