// Decides which nodes are fused into one step.
#pragma once

#include <unordered_map>

#include "plan/backend.h"
#include "plan/steps/conv.h"

namespace ingot {

/// Nodes that become one step. Only the last one's result leaves the group.
struct Group {
  /// A convolution or a product with constant weights, whose epilogue the other nodes are.
  const Node* anchor = nullptr;
  /// In the graph's order.
  std::vector<const Node*> nodes;
};

/// By value id: whether the value depends on nothing but sizes and small constants.
std::vector<bool> find_shape_only_values(const Graph& graph);

/// The groups, each under its last node. Nodes that are in none are lowered alone.
std::unordered_map<const Node*, Group> find_groups(const Graph& graph, const Backend& backend,
                                                   const std::vector<bool>& is_shape_only);

class ScheduleBuilder;
void lower_group(const Group& group, ScheduleBuilder& builder);

/// A weighted layer without its epilogue.
ConvDesc describe_layer(const Node& layer);
/// Whether the node can be a `ConvDesc`.
bool is_weighted_layer(const Node& node);
/// The axis of a weighted layer's output that its filters run along.
size_t filter_axis(const Node& layer);
bool is_literal(const Value& value);
/// Whether `value`, broadcast to the layer's output, varies along the filters alone.
bool is_per_filter(const Value& value, const Node& layer);

}  // namespace ingot
