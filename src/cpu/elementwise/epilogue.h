// The element-wise work that is fused behind a convolution or a GEMM.
#pragma once

#include "cpu/device/machine.h"
#include "cpu/elementwise/interpreter.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

/// A convolution's epilogue, split into what its kernel does in registers and the rest, which is
/// interpreted over each part of the output while that is in the cache.
class Epilogue {
 public:
  explicit Epilogue(const StepContext& context, Storage storage = Storage::fp32);

  /// Whether a pixel's results depend on its sums and on numbers for each filter alone, and need
  /// no interpreter.
  bool is_plain() const { return !rest_ && !in_registers_.residual; }
  /// Whether the operand is the output or the residual, and no interpreter touches it.
  bool takes_bfloat(const Operand& operand) const;
  Storage storage() const { return storage_; }

 private:
  friend class EpilogueRun;

  const Kernels& kernels_;
  const Step& step_;
  Storage storage_;
  SimpleEpilogue in_registers_;
  /// If there is one, there is no `rest_`.
  Activation activation_ = Activation::none;
  std::optional<Interpreter> rest_;
};

/// An epilogue with its sizes and addresses. Rows are output pixels, and columns are filters.
class EpilogueRun {
 public:
  EpilogueRun(const Epilogue& epilogue, const SymbolValues& symbols, WorkspaceLayout& workspace,
              int workers);
  void bind(const Binding& binding);

  Destination destination(int64_t row, int64_t column) const;
  /// For a plain epilogue whose results are wanted at `output`.
  Destination elsewhere(float* output, int64_t output_stride, int64_t column) const;
  /// Asks for the output of whole rows.
  void prefetch(Range rows) const;
  /// Call this once the kernel has delivered the rectangle.
  void finish(Range rows, Range columns, int worker) const;

  /// `finish` in two parts, for kernels that do the first themselves.
  Activation activation() const { return epilogue_.activation_; }
  void interpret(Range rows, Range columns, int worker) const;

 private:
  const Epilogue& epilogue_;
  Region<float> scratch_;
  /// Where the sums go if the kernel cannot store them in the output.
  std::optional<Region<float>> sums_;
  View2d output_{};
  int64_t row_bytes_ = 0;
  int64_t row_stride_bytes_ = 0;
  Workspace memory_;
  Destination origin_;
  std::vector<View2d> inputs_;
};

}  // namespace ingot::cpu
