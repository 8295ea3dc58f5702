// Prepares a graph for export as standard ONNX.
#pragma once

#include "graph/graph.h"

namespace ingot {

/// Spells Ingot's own operators with ONNX's, and drops its checks. Returns the names of those that
/// remain, which are control flow, sequences and plugins.
std::vector<std::string> spell_in_standard_onnx(Graph& graph);

}  // namespace ingot
