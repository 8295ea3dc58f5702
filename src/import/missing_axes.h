// A graph's ranks are fixed, but a model's may change from run to run by axes of size 1: Squeeze
// without axes drops a dynamic size that is 1, and a loop's carried scalar gains axes on the first
// trip. Graphs keep such axes always. This tells whether any result could show the difference.
#pragma once

#include "graph/graph.h"

namespace ingot {

/// Which of a value's axes of size 1 the model may lack, with no effect on any result.
enum class MissingAxes { none, leading, any };

/// One answer for each of `values`, which holds whatever the others lack at the same time.
std::vector<MissingAxes> harmless_missing_axes(const Graph& graph,
                                               const std::vector<const Value*>& values);

/// Squeeze without axes fails in a run where a dynamic size is 1. This replaces it where such runs
/// can go on, in the graph and in those below it.
void relax_squeezes(Graph& graph);

}  // namespace ingot
