// ONNX models as parts of a `Network`.
#pragma once

#include <map>

#include "graph/graph.h"

namespace ingot {

struct EmbeddedModel {
  /// Checks the model against its inputs, and returns its tensors.
  std::map<std::string, ValueInfo> describe() const;

  std::shared_ptr<const std::string> bytes;
  /// Both hold values of the network's graph, by the model's names for them.
  std::map<std::string, Value*> inputs;
  std::map<std::string, Value*> tensors;
};

/// By the number of a value.
using WantedNames = std::map<int, std::string>;

/// One ONNX model of the graph and its embedded models. A tensor keeps its name unless another has
/// taken it; the graph's inputs and outputs come first.
std::string write_with_models(Graph& graph, const WantedNames& wanted,
                              const std::vector<EmbeddedModel>& models);

}  // namespace ingot
