// Finds the norms that the layers after them can compute on the way, which for a few rows saves a
// launch.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// A LayerNorm or RMSNorm of dense rows, whose result is only the input 0 of linear layers.
struct InputNorm {
  /// Positions in the schedule.
  int step;
  std::vector<int> readers;

  bool is_centered;
  float epsilon;
  Operand input;
  /// Constant lists, of one type.
  std::optional<Operand> scale;
  std::optional<Operand> bias;
};

/// Leaves out the positions, and does not look at what reads the result.
std::optional<InputNorm> match_norm(const Step& step);

std::vector<InputNorm> find_input_norms(const Schedule& schedule);

}  // namespace ingot
