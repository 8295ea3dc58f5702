// Giving an engine new weights.
#pragma once

#include "ingot/build.h"

namespace ingot {

struct RefitOptions {
  /// Arrays in host memory, which replace the model's initializers of these names.
  Inputs weights;
  ProgressHandler progress;
};

/// A new engine on the same device, with the options and the tactics of `engine` and the weights of
/// `model`. Nothing is timed. The model must have the same inputs and outputs.
INGOT_API Engine refit(const Engine& engine, const std::filesystem::path& model,
                       const RefitOptions& options = {});
INGOT_API Engine refit(const Engine& engine, std::span<const std::byte> model,
                       const RefitOptions& options = {});

}  // namespace ingot
