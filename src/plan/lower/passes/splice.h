// Joins element-wise programs, and says what they cost.
#pragma once

#include "plan/schedule/program.h"
#include "plan/schedule/step.h"

namespace ingot {

/// A program with the operands that it loads.
struct LoadedProgram {
  Program program;
  std::vector<Operand> inputs;

  /// Goes on with `next`, whose operands must have the same shape. Where that loads the operand
  /// `fed`, it takes the result so far. An operand that both load is loaded once.
  void splice(const LoadedProgram& next, const std::optional<Operand>& fed);
  /// Whether every back end's kernels can hold it.
  bool is_within_limits() const;
};

/// Whether the step uses the buffer for a gather's data or indices, not element by element.
bool looks_up_in(const Step& pointwise, int buffer);
bool takes_indices_from(const Step& pointwise, int buffer);
/// Whether it only moves elements, or fills with one.
bool is_move(const Program& program);
/// Roughly, in multiplications for each element.
int arithmetic_cost(const Program& program);
/// Whether neighbours along the last axis are neighbours in memory, or the same element.
bool has_contiguous_rows(const Operand& operand);

}  // namespace ingot
