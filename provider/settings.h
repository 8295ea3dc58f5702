// What a session's options ask of the provider.
#pragma once

#include <filesystem>
#include <set>

#include "handles.h"

namespace ingot::provider {

struct Settings {
  Settings(const OrtSessionOptions* session, const std::string& default_device);

  Handle<IngotOptions> options;
  std::set<std::string> operators_to_leave;
  std::set<std::string> nodes_to_leave;
  /// Whether the session writes an EPContext model, and where. The path may be empty.
  bool saves_engines = false;
  bool embeds_engines = false;
  std::filesystem::path context_model;
};

}  // namespace ingot::provider
