#pragma once

#include "cpu/interpreter.h"
#include "cpu/machine.h"

namespace ingot::cpu {

/// A convolution's epilogue, split into what its kernel does in registers and the rest, which is
/// interpreted over each part of the output while that is in the cache.
class Epilogue {
 public:
  explicit Epilogue(const StepOnMachine& site);

 private:
  friend class EpilogueRun;

  const Step& step_;
  SimpleEpilogue in_registers_;
  std::optional<Interpreter> rest_;
};

/// An epilogue with its sizes and addresses. Rows are output pixels, and columns are filters.
class EpilogueRun {
 public:
  EpilogueRun(const Epilogue& epilogue, const SymbolValues& symbols, WorkspaceLayout& workspace,
              int workers);
  void bind(const Binding& binding);

  Destination destination(int64_t row, int64_t column) const;
  /// Call this once the kernel has delivered the rectangle.
  void finish(Range rows, Range columns, int worker) const;

 private:
  const Epilogue& epilogue_;
  Region<float> scratch_;
  /// Where the sums go if the output is not FP32.
  std::optional<Region<float>> sums_;
  Plane output_{};
  void* memory_ = nullptr;
  Destination origin_;
  std::vector<Plane> inputs_;
};

}  // namespace ingot::cpu
