// The element-wise work of a reduction step, over one block of its operands.
#pragma once

#include "cpu/elementwise/interpreter.h"
#include "cpu/microkernels/statistics.h"
#include "plan/steps/reduction.h"

namespace ingot::cpu {

/// The same rectangle of each of a step's operands: the inputs, then the outputs.
struct BlockViews {
  static constexpr size_t most_operands = 16;

  std::array<View2d, most_operands> operands;
  int64_t rows;
  int64_t columns;
};

/// Runs a program over a block, a tile at a time. `anchor` is FP32, or has no data.
void interpret(const Interpreter& interpreter, const BlockViews& block, size_t input_count,
               const View2d& anchor, const View2d& output, float* scratch);

/// An epilogue, split into a norm's scale and bias, which the inner loop applies, and the rest.
struct ReductionEpilogue {
  ReductionEpilogue(const Kernels& kernels, const Step& step, const ReductionLayout& layout,
                    Program program);

  /// Numbers of inputs.
  std::optional<int> scale;
  std::optional<int> bias;
  std::optional<Interpreter> rest;
  bool has_anchor;
};

}  // namespace ingot::cpu
