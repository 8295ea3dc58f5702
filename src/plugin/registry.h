// Which plugins there are.
#pragma once

#include <optional>
#include <string>

#include "ingot/plugin_abi.h"
#include "ingot/plugin_source.h"

namespace ingot {

struct PluginId {
  std::string name;
  std::string version = "1";
  std::string name_space;

  bool operator==(const PluginId&) const = default;
};

/// `"Scale" version "1"`.
std::string to_string(const PluginId& id);

struct LoadedPlugin {
  PluginId id;
  std::shared_ptr<const IngotPlugin> definition;
  /// "built in", "from this program" or "from" and a library's name.
  std::string provenance;
};

/// The plugins of one call into Ingot. While it lives, graphs that this thread makes find them.
/// Nothing is registered for the process, so one build's overrides never reach another's.
class PluginScope {
 public:
  /// Loads the libraries. Throws if one is unusable, or if two plugins have one identity.
  explicit PluginScope(const Plugins& sources);
  PluginScope(const PluginScope&) = delete;
  ~PluginScope();

  /// The innermost scope, or one with only the built-in plugins.
  static const PluginScope& current();

  /// The definitions that are not built in.
  Plugins given() const;
  bool has_name(const std::string& name) const;
  /// Throws if there is none, saying what there is.
  const LoadedPlugin& find(const PluginId& id) const;
  /// What is loaded, and how to load more.
  std::string advice(std::string_view wanted_name = {}) const;
  /// Stands for the plugins' code. Empty if some are part of the program, whose code is unknown.
  const std::optional<std::string>& content_key() const { return content_key_; }

 private:
  PluginScope();
  void add(std::shared_ptr<const IngotPlugin> definition, const std::string& provenance);
  void add_library(const std::filesystem::path& path);
  void add_built_in();

  /// The caller's come first, and so hide built-in ones.
  std::vector<LoadedPlugin> plugins_;
  std::optional<std::string> content_key_ = "";
  const PluginScope* outer_ = nullptr;
};

}  // namespace ingot
