// Finds the model's nodes that plugins compute.
#pragma once

#include <optional>
#include <string>

#include "import/ops/translate.h"

namespace ingot::onnx {

/// The name of the loaded plugin that takes nodes of "domain.Type". The domain plays no part.
std::optional<std::string> plugin_for(const std::string& op_type);

/// As `translate`, but a plugin of the node's name takes its place.
Values translate_with_plugins(SourceNode& node);

}  // namespace ingot::onnx
