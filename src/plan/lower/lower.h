#pragma once

#include "plan/backend.h"

namespace ingot {

/// Fuses the graph's nodes into steps, and chooses each value's layout and storage type. The result
/// depends only on the graph and the back end, and refers to the graph.
Schedule lower(const Graph& graph, const Backend& backend);

}  // namespace ingot
