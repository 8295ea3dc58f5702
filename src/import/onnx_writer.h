#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace ingot {

/// Stores a tensor's bytes, and returns their offset among the weights.
using WeightSink = std::function<uint64_t(std::string_view bytes)>;

/// The graph as an ONNX model, with its constants as external data in a file called "weights".
std::string write_onnx(const Graph& graph, const WeightSink& store_weights);

}  // namespace ingot
