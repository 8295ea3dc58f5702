// The step for reductions, softmax and norms, with the element-wise work before and after them.
#pragma once

#include "ops/math/statistic.h"
#include "plan/schedule/program.h"
#include "plan/schedule/step.h"

namespace ingot {

/// All inputs have one shape, of at least one axis, with any strides. Its axes are in the order in
/// which the reduced tensor is stored. An output has that shape too, or holds totals, and then has
/// size 1 and stride 0 along the reduced axes. No program has lookups.
struct ReductionDesc {
  /// "reduce", "softmax", "layer_norm", "rms_norm" or "group_norm".
  const char* label;
  Statistic statistic;
  float epsilon = 0;
  /// By axis.
  std::vector<bool> is_reduced;
  /// Gives the elements that the statistic is taken of.
  Program prologue;
  /// By output. Their anchor's result is the total, or the normalised element.
  std::vector<Program> epilogues;

  std::string name() const { return label; }
  std::string parameters(const Step& step) const;
  std::optional<std::string> summary(const Step& step) const;
};

inline bool holds_totals(const Step& step, size_t output) {
  return step.outputs[output].shape != step.inputs[0].shape;
}
/// Whether any output has a result for each element.
bool writes_elements(const Step& step);
bool loads(const Program& program, size_t input);

/// Kernels keep a row of up to this many elements in registers, or in a core's cache.
constexpr int64_t longest_held_row = 32768;

/// A reduction step as kernels walk it: the kept and the reduced axes apart, and each merged as far
/// as all operands allow. There is at least one of each.
struct ReductionLayout {
  struct Strides {
    Shape kept;
    Shape reduced;

    /// Whether the operand is the same for all the elements that share a statistic.
    bool is_fixed() const;
  };

  explicit ReductionLayout(const Step& step);

  /// The axis along which kernels take vectors.
  const Dim& inner_size() const { return is_columnwise ? kept.back() : reduced.back(); }
  const Dim& inner_stride(size_t operand) const {
    return is_columnwise ? strides[operand].kept.back() : strides[operand].reduced.back();
  }

  Shape kept;
  Shape reduced;
  /// Of the inputs, then of the outputs.
  std::vector<Strides> strides;
  /// Whether the innermost axis in memory is the last kept one, and not the last reduced one.
  bool is_columnwise = false;
  /// If so, this many neighbouring columns share a statistic, as in a channels-last group norm.
  int64_t group = 1;
};

}  // namespace ingot
