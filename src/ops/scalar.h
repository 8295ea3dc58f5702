// Functions of single elements: the vocabulary of element-wise operators and of epilogues.
#pragma once

#include <cstdint>

namespace ingot {

enum class ScalarOp : uint8_t {
  // One operand.
  abs,
  cast,
  ceil,
  cos,
  elu,
  erf,
  exp,
  floor,
  gelu,
  gelu_tanh,
  hard_sigmoid,
  hard_swish,
  is_inf,
  is_nan,
  leaky_relu,
  log,
  logical_not,
  mish,
  neg,
  reciprocal,
  relu,
  round,
  sigmoid,
  sign,
  sin,
  softplus,
  sqrt,
  tanh,
  // Two operands.
  add,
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
