// What all parts of the TensorRT stand-in share. The C++ headers of both versions, and the Python
// module, are thin layers over this folder.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "ingot/ingot.h"

namespace ingot::tensorrt {

/// -1 marks a dynamic size.
using Sizes = std::vector<int64_t>;
using Floats = std::vector<float>;

std::ostream& operator<<(std::ostream& stream, const Sizes& sizes);
std::ostream& operator<<(std::ostream& stream, DataType type);

template <class... Parts>
std::string message_of(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(message_of(parts...));
}

std::string quote(const std::string& name);
int64_t volume(const Sizes& sizes);
bool is_dynamic(const Sizes& sizes);
bool is_real(DataType type);

/// "cuda:0" if there is a usable GPU, and else "cpu". On the CPU, addresses are host memory.
const std::string& default_device();

/// Gives the plugins that were written for TensorRT. `has_layers` asks also for those that serve
/// `addPluginV2` and `addPluginV3`.
using PluginProvider = Plugins (*)(bool has_layers);
void set_plugin_provider(PluginProvider provider);
/// The provider's, and the libraries that INGOT_PLUGINS lists.
Plugins available_plugins(bool has_layers);

}  // namespace ingot::tensorrt
