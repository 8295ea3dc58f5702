#include "ingot/model_info.h"

#include <set>

#include "builder/description.h"
#include "builder/engine_builder.h"
#include "core/file_watch.h"
#include "import/block.h"
#include "import/functions.h"
#include "import/importer.h"
#include "import/ops/translate.h"
#include "import/scope.h"
#include "onnx/external_data.h"
#include "plan/lower/quantized/quantized.h"
#include "plugin/registry.h"

namespace ingot {
namespace {

ModelInfo read_info(const SharedBytes& model, const onnx::ExternalFiles& files,
                    const Plugins& plugins) {
  const PluginScope scope(plugins);
  const Graph graph = import_onnx(model, files, {}).graph;
  ModelInfo info{.is_quantized = has_quantized_values(graph)};
  for (const Value* input : graph.inputs())
    info.inputs.push_back(describe_tensor(input->name, *input));
  for (const auto& [name, value] : graph.outputs())
    info.outputs.push_back(describe_tensor(name, *value));
  for (const onnx::NodeProto& node : onnx::parse_and_inline_functions(model.bytes).nodes) {
    info.nodes.push_back({node.shown_name(), full_op_type(node), node.outputs, node.inputs});
  }
  return info;
}

}  // namespace

ModelInfo read_model_info(const std::filesystem::path& model, const Plugins& plugins) {
  return watching_files([&] {
    const SharedBytes bytes = File::open(model).map();
    return about(in_quotes(model.string()),
                 [&] { return read_info(bytes, onnx::files_below(model.parent_path()), plugins); });
  });
}

ModelInfo read_model_info(std::span<const std::byte> model, const Plugins& plugins) {
  return about("the model", [&] { return read_info({nullptr, as_text(model)}, {}, plugins); });
}

std::vector<std::string> supported_operators() {
  std::set<std::string> names;
  for (const auto& family : {onnx::translated_operators(), onnx::scope_operator_names()})
    names.insert(family.begin(), family.end());
  std::erase_if(names, [](const std::string& name) { return name.starts_with("ingot."); });
  return {names.begin(), names.end()};
}

}  // namespace ingot
