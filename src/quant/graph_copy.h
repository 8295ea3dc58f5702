// Copies a graph, with changes on the way.
#pragma once

#include "ops/node_builder.h"

namespace ingot::quant {

/// Writes a graph like another, node by node. They share their constants.
class GraphCopy {
 public:
  explicit GraphCopy(const Graph& source);

  /// The copy of a value whose producer has been copied.
  Value* operator[](const Value* value);
  /// Makes `value` stand for `original` from now on.
  void replace(const Value* original, Value* value) { copies_[original->id] = value; }
  std::vector<Value*> inputs_of(const Node& node);
  void add(const Node& node, std::vector<Value*> inputs);
  /// Adds the source's outputs.
  Graph finish();

  Graph graph;

 private:
  const Graph& source_;
  std::vector<Value*> copies_;
};

/// With all of the nodes, and no outputs yet.
GraphCopy copy_of(const Graph& graph);

/// A copy whose outputs are these values, in this order.
Graph with_outputs(const Graph& graph, const std::vector<const Value*>& values);

/// A start for the names of added outputs, which no input's name has.
std::string unused_prefix(const Graph& graph);

}  // namespace ingot::quant
