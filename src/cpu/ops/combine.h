// Sums, products, maxima and minima of two elements of any type, chosen at compile time.
#pragma once

#include <type_traits>

#include "ops/formulas/basics.h"
#include "ops/math/scalar.h"

namespace ingot::cpu {

/// NaN wins, and integers wrap around.
template <ScalarOp Op, class T>
T combined(T a, T b) {
  if constexpr (Op == ScalarOp::max) return a > b || formulas::is_nan(a) ? a : b;
  if constexpr (Op == ScalarOp::min) return a < b || formulas::is_nan(a) ? a : b;
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto left = static_cast<Wide>(+a);
  const auto right = static_cast<Wide>(+b);
  if constexpr (Op == ScalarOp::sub) return static_cast<T>(left - right);
  return static_cast<T>(Op == ScalarOp::add ? left + right : left * right);
}

/// Calls `action` with `op`, which is `add`, `mul`, `max` or `min`, as its template argument.
template <class Action>
auto with_combining_op(ScalarOp op, const Action& action) {
  switch (op) {
    case ScalarOp::add: return action.template operator()<ScalarOp::add>();
    case ScalarOp::mul: return action.template operator()<ScalarOp::mul>();
    case ScalarOp::max: return action.template operator()<ScalarOp::max>();
    default: return action.template operator()<ScalarOp::min>();
  }
}

}  // namespace ingot::cpu
