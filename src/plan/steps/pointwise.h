// The steps for element-wise work, gathers and copies.
#pragma once

#include "plan/schedule/program.h"
#include "plan/schedule/step.h"

namespace ingot {

/// All inputs and outputs have one shape, of at least one axis, in the first output's storage
/// order.
struct PointwiseDesc {
  Program program;
  /// For each output after the first, the position of the instruction that gives it.
  std::vector<int> further_results;
  /// Moves each row of the only output by an index, as a scatter does. Only the last pass sets it.
  std::optional<Lookup> placement;

  std::string name() const {
    if (placement) return "scatter";
    return functions_of(program).empty() ? "copy" : "pointwise";
  }
  std::string parameters(const Step& /*step*/) const { return functions_of(program); }
  bool may_fault() const { return placement || has_lookups(program); }
};

/// Brings the operands into the output's storage order, and merges their axes.
Step pointwise_step(Program program, std::vector<Operand> inputs, Operand output);

/// Steps with a `PointwiseDesc` and one output each, of which only the last, the root, stores
/// anything. An element of an inner buffer is computed where it is read, by the last link whose
/// output covers it. The step has the links' inputs from other buffers, in their order.
struct PointwiseTreeDesc {
  std::vector<Step> links;

  bool is_inner(int buffer) const;
  std::string name() const;
  std::string parameters(const Step& step) const;
  bool may_fault() const;
};

/// Steps with a `PointwiseDesc` that do not depend on each other, in one launch. The step has their
/// inputs and their outputs, in their order.
struct PointwiseBatchDesc {
  std::vector<Step> parts;

  std::string name() const;
  std::string parameters(const Step& step) const;
  bool may_fault() const;
};

/// Whether it may write anywhere in its outputs' buffers, and not only where their layouts say.
bool writes_by_index(const Step& step);

}  // namespace ingot
