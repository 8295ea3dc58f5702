// Functions of single elements: the vocabulary of element-wise operators and of epilogues.
#pragma once

#include <cstdint>

namespace ingot {

enum class ScalarOp : uint8_t {
  // One operand.
  abs,
  acos,
  acosh,
  asin,
  asinh,
  atan,
  atanh,
  bitwise_not,
  cast,
  ceil,
  cos,
  cosh,
  elu,
  erf,
  exp,
  expm1,
  floor,
  gelu,
  gelu_tanh,
  hard_sigmoid,
  hard_swish,
  is_inf,
  is_nan,
  leaky_relu,
  log,
  log1p,
  logical_not,
  mish,
  neg,
  reciprocal,
  relu,
  round,
  /// To the nearest value of an 8-bit type, with ties to even. `alpha` and `beta` are its limits.
  saturate,
  sigmoid,
  sign,
  sin,
  sinh,
  softplus,
  sqrt,
  tan,
  tanh,
  // Two operands.
  add,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  div,
  equal,
  fmod,
  greater,
  greater_equal,
  less,
  less_equal,
  logical_and,
  logical_or,
  logical_xor,
  max,
  min,
  mod,
  mul,
  pow,
  prelu,
  shift_left,
  shift_right,
  sub,
  // Three operands.
  where,
};

constexpr int operand_count(ScalarOp op) {
  if (op == ScalarOp::where) return 3;
  return op >= ScalarOp::add ? 2 : 1;
}

struct ScalarFunction {
  ScalarOp op = ScalarOp::cast;
  /// ONNX's parameters of these names. For `is_inf`, whether it detects each sign, positive first.
  float alpha = 0;
  float beta = 0;
};

const char* name_of(ScalarOp op);

/// The exact definitions. Truth values are 0 and 1. Integers wrap around.
double apply(const ScalarFunction& function, double a, double b, double c);
int64_t apply(const ScalarFunction& function, int64_t a, int64_t b, int64_t c, bool is_unsigned);

}  // namespace ingot
