// Lowering, which turns a graph into a schedule of steps.
#pragma once

#include "plan/backend.h"

namespace ingot {

/// Decomposes the composite operators that the back end has no kernel for, and turns Q and DQ nodes
/// into 8-bit layers and arithmetic. The result is only for `lower`, and is never stored.
Graph prepared_for_lowering(Graph graph, const Backend& backend);

/// Fuses the graph's nodes into steps, and chooses each value's layout and storage type. The result
/// depends only on the graph and the back end, and refers to the graph.
Schedule lower(const Graph& graph, const Backend& backend);

}  // namespace ingot
