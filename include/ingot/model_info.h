// Reading a model's inputs and outputs without building it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ingot/engine.h"
#include "ingot/plugin_source.h"

namespace ingot {

/// What can be told of an ONNX model without building it.
struct ModelInfo {
  struct Node {
    std::string name;
    std::string op_type;
    std::vector<std::string> outputs;
    std::vector<std::string> inputs;
  };

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<Node> nodes;
  /// Whether it has 8-bit codes with scales of its own.
  bool is_quantized = false;
};

/// Throws what `build` would for a model that is invalid or not supported.
INGOT_API ModelInfo read_model_info(const std::filesystem::path& model,
                                    const Plugins& plugins = {});
INGOT_API ModelInfo read_model_info(std::span<const std::byte> model, const Plugins& plugins = {});

/// What an ONNX model says about itself.
struct ModelMetadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> properties;
  /// For each input and output, the names that it declares for its axes. Some may be empty.
  std::map<std::string, std::vector<std::string>> axis_names;
};

/// It reads no weights, and does not check the graph.
INGOT_API ModelMetadata read_model_metadata(const std::filesystem::path& model);
INGOT_API ModelMetadata read_model_metadata(std::span<const std::byte> model);

/// The operators that a model may use, sorted. Those of other domains start with the domain.
INGOT_API std::vector<std::string> supported_operators();

}  // namespace ingot
