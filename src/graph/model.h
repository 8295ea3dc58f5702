// A graph with the ranges that its inputs' sizes may take.
#pragma once

#include <limits>

#include "graph/graph.h"

namespace ingot {

/// The values that one of the inputs' symbols may take.
struct SymbolRange {
  int64_t min = 0;
  /// 0 if the user gave none.
  int64_t opt = 0;
  int64_t max = std::numeric_limits<int64_t>::max();
  /// Each set of its axes that may be fed with size 1, and is then repeated. Axes are counted
  /// through all the inputs.
  std::vector<Ints> broadcast_axes;
};

struct ImportedModel {
  Graph graph;
  std::vector<SymbolRange> ranges;
};

}  // namespace ingot
