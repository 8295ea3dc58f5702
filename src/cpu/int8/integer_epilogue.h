// Requantisation, and the element-wise work that is fused behind an INT8 layer.
#pragma once

#include "cpu/elementwise/interpreter.h"
#include "cpu/int8/integer.h"

namespace ingot::cpu {

/// An 8-bit layer's epilogue: either all of it as a `RescaleJob`, or the scale and the bias as one,
/// and the rest in the interpreter.
class IntegerEpilogue {
 public:
  explicit IntegerEpilogue(const Int8Context& context);

 private:
  friend class IntegerEpilogueRun;

  /// One of the step's inputs, or else a number.
  struct Numbers {
    explicit Numbers(float number) { copies.fill(number); }

    std::optional<int> input;
    std::array<float, most_lanes> copies{};
  };

  struct Form {
    std::optional<int> residual;
    Numbers residual_scale{1};
    Numbers low{-__builtin_inff()};
    Numbers high{__builtin_inff()};
    bool has_bounds = false;
    int32_t zero_point = 0;
  };

  class Matcher;

  const Step& step_;
  const Program& program_;
  const IntegerKernels& integers_;
  Form form_;
  std::optional<Interpreter> rest_;
};

/// An epilogue with its sizes and addresses.
class IntegerEpilogueRun {
 public:
  static constexpr int64_t most_rows = 96;

  IntegerEpilogueRun(const IntegerEpilogue& epilogue, WorkspaceLayout& workspace, int workers);
  void bind(const Binding& binding);

  /// Where a kernel leaves a strip's sums.
  int32_t* sums(int worker) const { return sums_.in(memory_, worker); }
  /// Asks for the memory that `finish` will touch.
  void prefetch(Range rows, Range filters) const;
  void finish(Range rows, Range filters, int worker) const;

 private:
  RescaleJob job_for(Range rows, Range filters, const int32_t* sums) const;
  void interpret(Range rows, Range filters, int worker) const;

  const IntegerEpilogue& epilogue_;
  Region<int32_t> sums_;
  Region<float> scratch_;
  Workspace memory_;
  std::vector<View2d> inputs_;
  View2d output_{};
};

}  // namespace ingot::cpu
