// The entry points of the graph rewrites.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace ingot {

struct RewriteReport {
  /// How often each rewrite fired.
  std::map<std::string, int> counts;
  /// Patterns that matched but failed a guard, each as "rewrite: node: reason".
  std::vector<std::string> declined;
};

/// Applies the device-neutral rewrites until none fires. Throws if `disabled` has an unknown name.
RewriteReport rewrite(Graph& graph, const std::vector<std::string>& disabled);

/// Only folds constants and removes needless movement, in this graph alone.
void tidy(Graph& graph);

/// Turns block-quantised products into plain ones, as calibration needs them.
void dequantize_block_weights(Graph& graph);

/// Rounds the weights of convolutions, matrix products and lookup tables to `type`.
void lower_weight_precision(Graph& graph, DataType type);

}  // namespace ingot
