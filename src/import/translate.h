// Turns one ONNX node, of any opset, into nodes of the graph's opset.
#pragma once

#include "ops/node_builder.h"

namespace ingot::onnx {

struct SourceNode {
  std::string op_type;
  int64_t opset;
  std::vector<Value*> inputs;
  AttributeReader attributes;
  size_t output_count;
  NodeBuilder build;
};

bool can_translate(const std::string& op_type);
/// Returns the node's outputs.
std::vector<Value*> translate(SourceNode& node);

}  // namespace ingot::onnx
