// Lets rules see through views and casts, however an exporter has spelt them.
#pragma once

#include "ops/expr.h"
#include "ops/strided.h"

namespace ingot {

/// The input of `value`'s producer if that is a view, and else null.
Value* viewed_input(const Value* value);
/// Where a view's result lies, given where its input lies. Nothing if the elements would move.
std::optional<Strided> layout_of_view(const Value* view, const Strided& input);
/// Whether the two reach the same elements in the same order. Axes of size 1 do not count.
bool are_same_elements(Strided a, Strided b);

/// The input of `value`'s producer if that is a cast to a wider floating-point type, and else null.
Value* widened_input(const Value* value);
Value* before_widening(Value* value);
Value* before_reshapes(Value* value);
/// The input of `value`'s producer if that transposes each matrix of a stack, and else null.
Value* before_swap_of_last_axes(const Value* value);

/// A value as a window on the earliest value that views and widening casts lead back to.
struct ViewOf {
  static ViewOf of(Value* value);

  Value* source;
  Strided layout;
};

/// `x` broadcasts to `from`. Gives what broadcasts to `to` as the reshape of that would, and
/// expands only the axes that the reshape mixes with one along which `x` varies.
Expr reshaped_broadcast(Expr x, const Shape& from, const Shape& to);
/// With axes of size 1 in front.
Expr with_leading_axes(Expr x, int64_t rank);
/// The axis of `from` that is the innermost part of `axis`, once `from` is reshaped to `to`.
std::optional<size_t> axis_before_reshape(const Shape& from, const Shape& to, size_t axis);

}  // namespace ingot
