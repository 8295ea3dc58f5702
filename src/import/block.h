// A model's graphs, made ready for import: sorted, and with no name used for two tensors.
#pragma once

#include "graph/graph.h"
#include "onnx/proto.h"

namespace ingot::onnx {

using Names = std::vector<std::string>;

struct Block;

struct BlockNode {
  /// Throws if the node lacks that graph attribute.
  const Block& body(const std::string& attribute) const;

  const NodeProto* proto;
  /// With its domain in front.
  std::string op_type;
  Origin origin;
  /// An absent optional input or output has an empty name.
  Names inputs;
  Names outputs;
  std::vector<Block> bodies;
  /// The tensors of outer graphs that the bodies read.
  Names captured;
};

struct Block {
  const GraphProto* proto;
  /// Without the weights, which older exporters list among the inputs too.
  std::vector<ValueProto> inputs;
  /// Each name, and the tensor's message.
  std::vector<std::pair<std::string, std::string_view>> initializers;
  /// Producers come before their consumers.
  std::vector<BlockNode> nodes;
  Names outputs;
};

std::string full_op_type(const NodeProto& node);

/// The result points into `graph`, whose own tensors keep their names. Throws, naming the node, if
/// a tensor is missing or defined twice, or if there is a cycle.
Block arrange(const GraphProto& graph, bool is_stored_graph);

}  // namespace ingot::onnx
