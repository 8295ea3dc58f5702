#include "plugin/registry.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "built_in_plugins.h"
#include "core/file.h"
#include "core/file_watch.h"
#include "core/hash.h"
#include "core/text.h"
#include "os/os.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

thread_local const PluginScope* innermost = nullptr;

struct Library {
  const IngotPlugin* const* plugins;
  std::string content;
};

/// Libraries stay loaded, as unloading C++ code is not reliable.
Library open_library(const fs::path& path) {
  static std::mutex mutex;
  static std::map<fs::path, std::string> loaded_content;
  const std::string content =
      watching_files([&] { return content_name(File::open(path).map().bytes); });
  std::error_code error;
  const fs::path real_path = fs::canonical(path, error);
  if (error) fail("it cannot be found: {}", error.message());
  const std::scoped_lock lock(mutex);
  const auto earlier = loaded_content.find(real_path);
  if (earlier != loaded_content.end() && earlier->second != content) {
    fail("it has changed since this process loaded it. Restart, or give the new one another name");
  }
  // Binding now finds an undefined symbol here, and not at its first use, where it would abort.
  void* library = os::load_library(std::filesystem::absolute(real_path), true);
  if (library == nullptr) fail("it cannot be loaded: {}", os::last_library_error());
  auto* list = reinterpret_cast<IngotPluginList*>(os::find_symbol(library, "ingot_plugins"));
  loaded_content[real_path] = content;
  if (list == nullptr) {
    fail("it has no function ingot_plugins. Plugins that were compiled for TensorRT do not load");
  }
  return {list(), content};
}

void check_fields(const IngotPlugin& plugin, const PluginId& id) {
  if (plugin.field_count < 0 || (plugin.field_count > 0 && plugin.fields == nullptr)) {
    fail("plugin {} has no valid list of fields", id);
  }
  std::set<std::string> taken{"plugin_name", "plugin_version", "plugin_namespace"};
  for (const IngotFieldDeclaration& field : std::span(plugin.fields, plugin.field_count)) {
    if (field.name == nullptr || field.type < INGOT_FIELD_INT || field.type > INGOT_FIELD_FLOATS) {
      fail("plugin {} declares a field without a name or a known type", id);
    }
    if (!taken.insert(field.name).second) {
      fail("plugin {} declares field {}, whose name is taken", id, in_quotes(field.name));
    }
  }
}

PluginId checked_identity(const IngotPlugin& plugin) {
  if (plugin.abi_version < 1 || plugin.abi_version > INGOT_PLUGIN_ABI_VERSION) {
    fail("a plugin is made for version {} of the plugin interface, but this Ingot has version {}",
         plugin.abi_version, INGOT_PLUGIN_ABI_VERSION);
  }
  if (plugin.name == nullptr || *plugin.name == '\0') fail("a plugin has no name");
  PluginId id{plugin.name};
  if (plugin.version != nullptr) id.version = plugin.version;
  if (plugin.name_space != nullptr) id.name_space = plugin.name_space;
  if (plugin.create == nullptr || plugin.destroy == nullptr || plugin.infer == nullptr) {
    fail("plugin {} lacks one of create, destroy and infer", id);
  }
  if (plugin.run_cpu == nullptr && plugin.run_cuda == nullptr) {
    fail("plugin {} has neither run_cpu nor run_cuda", id);
  }
  if ((plugin.cuda_source == nullptr) != (plugin.cuda_kernels == nullptr)) {
    fail("plugin {} needs both cuda_source and cuda_kernels, or neither", id);
  }
  check_fields(plugin, id);
  return id;
}

}  // namespace

std::string to_string(const PluginId& id) {
  return text("{} version {}{}", in_quotes(id.name), in_quotes(id.version),
              id.name_space.empty() ? "" : " in namespace " + in_quotes(id.name_space));
}

PluginScope::PluginScope() { add_built_in(); }

PluginScope::PluginScope(const Plugins& sources) {
  for (const PluginSource& source : sources) {
    if (!source.definition) {
      add_library(source.library);
      continue;
    }
    add(source.definition, "from this program");
    content_key_.reset();
  }
  add_built_in();
  outer_ = std::exchange(innermost, this);
}

PluginScope::~PluginScope() {
  if (innermost == this) innermost = outer_;
}

const PluginScope& PluginScope::current() {
  static const PluginScope built_in;
  return innermost != nullptr ? *innermost : built_in;
}

void PluginScope::add(std::shared_ptr<const IngotPlugin> definition,
                      const std::string& provenance) {
  PluginId id = checked_identity(*definition);
  const auto twin = std::ranges::find(plugins_, id, &LoadedPlugin::id);
  if (twin == plugins_.end()) {
    plugins_.push_back({std::move(id), std::move(definition), provenance});
  } else if (twin->definition != definition) {
    fail("plugin {} is given twice: {} and {}", id, twin->provenance, provenance);
  }
}

void PluginScope::add_library(const fs::path& path) {
  try {
    const Library library = open_library(path);
    if (library.plugins == nullptr || *library.plugins == nullptr) fail("it has no plugins");
    for (const auto* plugin = library.plugins; *plugin != nullptr; ++plugin) {
      add(PluginSource(*plugin).definition, "from " + in_quotes(path.string()));
    }
    if (content_key_) *content_key_ += library.content;
  } catch (const Error& error) {
    fail("plugin library {}: {}", in_quotes(path.string()), error.what());
  }
}

void PluginScope::add_built_in() {
  for (const IngotPlugin* plugin : plugin::built_in_plugins()) {
    plugins_.push_back({checked_identity(*plugin), PluginSource(plugin).definition, "built in"});
  }
}

Plugins PluginScope::given() const {
  const size_t count = plugins_.size() - std::size(plugin::built_in_plugins());
  Plugins sources;
  for (const LoadedPlugin& loaded : std::span(plugins_).first(count))
    sources.emplace_back(loaded.definition);
  return sources;
}

bool PluginScope::has_name(const std::string& name) const {
  return std::ranges::any_of(plugins_, [&](const auto& plugin) { return plugin.id.name == name; });
}

const LoadedPlugin& PluginScope::find(const PluginId& id) const {
  const auto found = std::ranges::find(plugins_, id, &LoadedPlugin::id);
  if (found != plugins_.end()) return *found;
  fail("it needs plugin {}, {}. {}", id,
       has_name(id.name) ? "but another version or namespace is loaded" : "which is not loaded",
       advice(id.name));
}

std::string PluginScope::advice(std::string_view wanted_name) const {
  std::vector<std::string> names;
  for (const LoadedPlugin& plugin : plugins_) {
    if (plugin.provenance == "built in" && plugin.id.name != wanted_name) continue;
    names.push_back(text("{} ({})", plugin.id, plugin.provenance));
  }
  const std::string how = "Load plugins with --plugin LIBRARY, or with the option plugins";
  return names.empty() ? how : text("{}. Loaded now: {}", how, join(names, ", "));
}

}  // namespace ingot
