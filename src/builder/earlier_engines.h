// Brings what an earlier release stored in an engine up to date, in memory.
#pragma once

#include "plan/tune/upgrade.h"
#include "runtime/engine_file.h"

namespace ingot {

/// Release 0.1.0 names the steps of one plan only, and in the description. This gives those names
/// to each plan that has the same steps.
void identify_steps(EngineIndex& index);

/// Whether release 0.1.0 made the plan for this target. Ask before `identify_steps`.
bool has_plan_from_first_release(const EngineIndex& index, const std::string& target);

/// That release had only one tactic for some kinds of step, so there is no tuning to keep in those.
/// This leaves them to the cost model, which may know faster ones.
void drop_unrivalled_tactics(KeptTactics& kept);

/// If another build rewrote the graph, finds the operators that this one has kernels for and that
/// one left spelt out, such as norms and the structure of attention.
Graph with_current_operators(Graph graph, const EngineSettings& settings, const Backend& backend);

}  // namespace ingot
