// Naming the plugins that a build or a load may use.
#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

struct IngotPlugin;

namespace ingot {

/// Where plugins come from: a shared library, or a definition in this program.
// NOLINTBEGIN(google-explicit-constructor): a list of plugins reads as {"a.so", definition<B>()}.
struct PluginSource {
  template <std::convertible_to<std::filesystem::path> Path>
  PluginSource(const Path& path) : library(path) {}
  /// The definition must outlive every engine that uses it.
  PluginSource(const IngotPlugin* plugin) : definition(std::shared_ptr<void>(), plugin) {}
  PluginSource(std::shared_ptr<const IngotPlugin> plugin) : definition(std::move(plugin)) {}

  std::filesystem::path library;
  std::shared_ptr<const IngotPlugin> definition;
};
// NOLINTEND(google-explicit-constructor)

using Plugins = std::vector<PluginSource>;

}  // namespace ingot
