// Carries the tactics of a plan from another build of Ingot over to this build's schedule.
#pragma once

#include "plan/tune/plan.h"

namespace ingot {

struct KeptTactics {
  /// For each step of the new schedule, as `TuningOptions::kept` takes them.
  std::vector<std::vector<Choice>> choices;
  /// The number of steps that have a choice of tactics.
  size_t tunable_steps = 0;
  /// Those of them for which the cost model must choose, at some size or at all.
  std::vector<Origin> untuned;
};

/// Finds each step in `stored` by its nodes and its problem, wherever it stood there.
KeptTactics keep_tactics(const Plan& stored, const Schedule& schedule, const Backend& backend,
                         const std::vector<SymbolValues>& points);

/// `kept`, with the nearest of the `fresh` choices wherever a tactic is missing.
std::vector<Choice> completed_choices(std::vector<Choice> kept, const std::vector<Choice>& fresh);

}  // namespace ingot
