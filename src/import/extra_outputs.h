// Exposes inner tensors as outputs, for debugging.
#pragma once

#include "graph/graph.h"

namespace ingot {

/// Makes the named tensors outputs of a graph that has just been imported. "*" names all that a run
/// computes.
void add_extra_outputs(Graph& graph, const std::vector<std::string>& names);

}  // namespace ingot
