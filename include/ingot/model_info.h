// Reading a model's inputs and outputs without building it.
#pragma once

#include <cstddef>
#include <filesystem>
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

/// The operators that a model may use, sorted. Those of other domains start with the domain.
INGOT_API std::vector<std::string> supported_operators();

}  // namespace ingot
