#include "import/plugin_nodes.h"

#include "plugin/plugin_operator.h"
#include "plugin/registry.h"

namespace ingot::onnx {

std::optional<std::string> plugin_for(const std::string& op_type) {
  if (op_type.starts_with("ingot.")) return std::nullopt;
  // Both the domain and the type may have dots.
  for (std::string name = op_type;; name.erase(0, name.find('.') + 1)) {
    if (PluginScope::current().has_name(name)) return name;
    if (name.find('.') == std::string::npos) return std::nullopt;
  }
}

Values translate_with_plugins(SourceNode& node) {
  const std::optional<std::string> plugin = plugin_for(node.op_type);
  if (!plugin) return translate(node);
  return add_plugin(node.build, *plugin, node.inputs, node.attributes.take_rest(),
                    node.output_count);
}

}  // namespace ingot::onnx
