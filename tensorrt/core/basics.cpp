#include "core/basics.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace ingot::tensorrt {
namespace {

std::atomic<PluginProvider> plugin_provider = nullptr;

#ifdef _WIN32
constexpr char path_separator = ';';
#else
constexpr char path_separator = ':';
#endif

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Sizes& sizes) {
  stream << '[';
  for (size_t i = 0; i < sizes.size(); ++i) stream << (i > 0 ? ", " : "") << sizes[i];
  return stream << ']';
}

std::ostream& operator<<(std::ostream& stream, DataType type) { return stream << to_string(type); }

std::string quote(const std::string& name) { return '"' + name + '"'; }

int64_t volume(const Sizes& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (__builtin_mul_overflow(count, size, &count)) refuse("the shape ", sizes, " is too large");
  }
  return count;
}

bool is_dynamic(const Sizes& sizes) { return std::ranges::count(sizes, -1) > 0; }

bool is_real(DataType type) {
  return type == DataType::float32 || type == DataType::float16 || type == DataType::bfloat16;
}

const std::string& default_device() {
  static const std::string device = [] {
    const LogScope quiet([](LogLevel, std::string_view) {});
    Network network;
    network.add_output("y", network.add_input("x", DataType::float32, {1}));
    return build(network, {.opt_level = 0, .cache = false}).device();
  }();
  return device;
}

void set_plugin_provider(PluginProvider provider) { plugin_provider = provider; }

Plugins available_plugins(bool has_layers) {
  const PluginProvider provider = plugin_provider;
  Plugins plugins = provider != nullptr ? provider(has_layers) : Plugins();
  const char* listed = std::getenv("INGOT_PLUGINS");
  std::istringstream paths(listed != nullptr ? listed : "");
  for (std::string path; std::getline(paths, path, path_separator);) {
    if (!path.empty()) plugins.emplace_back(path);
  }
  return plugins;
}

}  // namespace ingot::tensorrt
