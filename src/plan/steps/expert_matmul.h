// The step for the linear layers of a mixture of experts.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// The inputs are A [tokens, slots or 1, K] and the choices [tokens, slots], and the output is
/// [tokens, slots, N]. All are dense.
struct ExpertMatMulDesc {
  /// An ordinary linear layer, from a dense [rows, K] to a dense [rows, N] in one step. Its only
  /// symbol is the number of rows.
  struct Expert {
    Graph graph;
    Schedule schedule;

    const Step& step() const { return schedule.steps.front(); }
  };

  std::vector<std::shared_ptr<const Expert>> experts;

  std::string name() const { return "expert_linear"; }
  std::string parameters(const Step& step) const;
  double operations(const Step& step, const SymbolValues& symbols) const;
};

}  // namespace ingot
