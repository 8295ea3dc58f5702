// The step for a batched GEMM of two tensors that are not packed ahead of time.
#pragma once

#include "plan/schedule/program.h"
#include "plan/schedule/step.h"

namespace ingot {

/// [batch..., M, K] times [batch..., K, N]. The further inputs feed the epilogue, and have the
/// output's shape, [batch..., M, N]. All have one rank, and any strides. The two factors are of one
/// floating-point type, or are 8-bit integers whose sums are int32.
struct MatMulDesc {
  static constexpr size_t most_batch_axes = 3;
  static constexpr size_t first_epilogue_input = 2;

  Program epilogue = {{.kind = Instruction::Kind::anchor_result, .type = DataType::float32}};

  std::string name() const { return "matmul"; }
  std::string parameters(const Step& step) const;
  double operations(const Step& step, const SymbolValues& symbols) const;
};

class ScheduleBuilder;
/// A linear layer whose input is stored transposed, as in MLP-Mixer's token mixing, reads it where
/// it lies and stores its result alike. Returns false, having added no step, for any other layer.
bool lower_transposed_linear(const Node& layer, ScheduleBuilder& builder);

/// Merges the batch axes as far as all operands allow. Returns whether few enough are left.
bool merge_batch_axes(Step& matmul);

/// The layout with axes of size 1 in front, so that it has `most_batch_axes`.
Strided with_all_batch_axes(Strided matrices);

}  // namespace ingot
