// Writes a graph as an ONNX model.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace ingot {

/// Stores a tensor's bytes, and returns their offset among the weights.
using WeightSink = std::function<uint64_t(std::string_view bytes)>;

/// The graph as an ONNX model, with its constants as external data in `weights_file`.
/// Without `store_weights`, the model holds them itself.
std::string write_onnx(const Graph& graph, const WeightSink& store_weights,
                       const std::string& weights_file = "weights");

/// As above, with its weights inside, and with the names of its inner tensors, which must differ.
/// A node without an operator is left out; it stands for tensors that are added to the model later.
std::string write_onnx_with_names(const Graph& graph);

}  // namespace ingot
