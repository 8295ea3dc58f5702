// Decides which nodes Ingot takes, and groups them into engines.
#pragma once

#include "model_writer.h"
#include "settings.h"

namespace ingot::provider {

struct Partition {
  /// Each can be one engine: no path between two of its nodes leaves it.
  std::vector<Nodes> groups;
  /// The nodes that stay with ONNX Runtime, by the reason.
  std::map<std::string, Nodes> left;
};

Partition partition(const Ort::ConstGraph& graph, const Settings& settings);

}  // namespace ingot::provider
