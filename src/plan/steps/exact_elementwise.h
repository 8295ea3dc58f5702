// The step for one element-wise function that cannot be part of a back end's fused programs.
#pragma once

#include "ops/math/scalar.h"
#include "plan/schedule/step.h"

namespace ingot {

/// On the CPU, whose programs compute in FP32, that is work on integers and FP64. On a GPU it is
/// integer powers, and integer divisions that must report a zero. All operands have one shape, of 1
/// to `most_axes` axes. The inputs have any strides, and the output is dense.
struct ExactElementwiseDesc {
  static constexpr size_t most_axes = 8;

  ScalarFunction function;
  /// Whether it computes in FP64 rather than with 64-bit integers.
  bool is_real;

  std::string name() const { return "elementwise"; }
  std::string parameters(const Step& /*step*/) const { return name_of(function.op); }
  bool may_fault() const { return divides_integers(); }

  /// Whether a zero in input 1 is a fault.
  bool divides_integers() const {
    const ScalarOp op = function.op;
    return !is_real && (op == ScalarOp::div || op == ScalarOp::mod || op == ScalarOp::fmod);
  }
};

}  // namespace ingot
