// Brings what an earlier release stored in an engine up to date, in memory.
#pragma once

#include "runtime/engine_file.h"

namespace ingot {

/// Release 0.1.0 names the steps of one plan only, and in the description. This gives those names
/// to each plan that has the same steps.
void identify_steps(EngineIndex& index);

/// If another build rewrote the graph, finds the operators that this one has kernels for and that
/// one left spelt out, such as norms and the structure of attention.
Graph with_current_operators(Graph graph, const EngineSettings& settings, const Backend& backend);

}  // namespace ingot
