#include "builder/embedded_model.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>

#include "core/file_watch.h"
#include "import/importer.h"
#include "ingot/network.h"
#include "onnx/embedding.h"
#include "onnx/external_data.h"
#include "onnx/wire.h"
#include "onnx/writer.h"

namespace ingot {
namespace {

void append_identity(const std::string& from, const std::string& to, std::string& model) {
  protozero::pbf_writer writer(model);
  protozero::pbf_writer graph(writer, onnx::model_field::graph);
  protozero::pbf_writer node(graph, onnx::graph_field::node);
  node.add_string(onnx::node_field::input, from);
  node.add_string(onnx::node_field::output, to);
  node.add_string(onnx::node_field::op_type, "Identity");
}

void append_output(const std::string& name, std::string& model) {
  protozero::pbf_writer writer(model);
  protozero::pbf_writer graph(writer, onnx::model_field::graph);
  protozero::pbf_writer(graph, onnx::graph_field::output).add_string(onnx::value_field::name, name);
}

void check_inputs_of(const onnx::ModelProto& model, const std::map<std::string, Value*>& given) {
  std::set<std::string> weights;
  for (const std::string_view tensor : model.initializers) {
    weights.insert(onnx::name_of_tensor(tensor));
  }
  std::set<std::string> needed;
  for (const onnx::ValueProto& input : model.inputs) {
    if (weights.contains(input.name)) continue;
    needed.insert(input.name);
    if (input.is_sequence || input.is_optional) {
      fail("the model's input {} is not a plain tensor", in_quotes(input.name));
    }
    if (!given.contains(input.name)) fail("the model's input {} is missing", in_quotes(input.name));
    if (static_cast<int64_t>(given.at(input.name)->type) != input.element_type) {
      fail("the model's input {} has ONNX element type {}, but is given as {}",
           in_quotes(input.name), input.element_type, given.at(input.name)->type);
    }
  }
  for (const auto& [name, value] : given) {
    if (!needed.contains(name)) fail("the model has no input called {}", in_quotes(name));
  }
}

/// Hands out names that no other tensor has.
class NamePool {
 public:
  explicit NamePool(const Graph& graph) {
    for (const Value* input : graph.inputs()) owners_.emplace(input->name, input);
    for (const auto& [name, value] : graph.outputs()) owners_.emplace(name, value);
  }

  std::string claim(const std::string& wanted, const Value* value) {
    std::string name = wanted;
    for (int clash = 1;; ++clash) {
      const auto [entry, is_new] = owners_.emplace(name, value);
      if (is_new || (value != nullptr && entry->second == value)) return name;
      name = text("{}#{}", wanted, clash);
    }
  }

 private:
  std::map<std::string, const Value*> owners_;
};

/// Names the model's tensors, and returns those whose names change.
onnx::NewNames name_tensors(const EmbeddedModel& model, const WantedNames& wanted, NamePool& pool) {
  onnx::NewNames changed;
  for (const std::string& name : onnx::names_in_main_graph(onnx::parse_model(*model.bytes))) {
    Value* tensor = model.tensors.contains(name) ? model.tensors.at(name) : nullptr;
    const bool is_renamed = tensor != nullptr && wanted.contains(tensor->id);
    const std::string unique = pool.claim(is_renamed ? wanted.at(tensor->id) : name, tensor);
    if (unique != name) changed[name] = unique;
    if (tensor != nullptr) tensor->name = unique;
  }
  return changed;
}

}  // namespace

std::map<std::string, ValueInfo> EmbeddedModel::describe() const {
  const onnx::ModelProto proto = onnx::parse_model(*bytes);
  check_inputs_of(proto, inputs);
  Graph boundary;
  for (const auto& [name, value] : inputs) boundary.add_input(name, value->type, value->shape);
  const auto model = std::make_shared<std::string>(write_onnx(boundary, {}));
  onnx::embed_model(*bytes, {}, *model);
  for (const onnx::ValueProto& output : proto.outputs) append_output(output.name, *model);
  // The later opset counts, so that one which is not supported is refused.
  for_each_field(*bytes, [&](WireField& field) {
    if (field.number() == onnx::model_field::opset) *model += field.encoded();
  });
  std::map<std::string, ValueInfo> tensors_of_model = describe_onnx({model, *model});
  const std::set<std::string> own_names = onnx::names_in_main_graph(proto);
  std::erase_if(tensors_of_model,
                [&](const auto& entry) { return !own_names.contains(entry.first); });
  return tensors_of_model;
}

std::string write_with_models(Graph& graph, const WantedNames& wanted,
                              const std::vector<EmbeddedModel>& models) {
  NamePool pool(graph);
  const auto is_inner = [](const Value& value) {
    return value.producer != nullptr || value.constant;
  };
  for (Value& value : graph.values()) {
    if (is_inner(value)) value.name.clear();
  }
  std::vector<onnx::NewNames> changes;
  for (const EmbeddedModel& model : models) changes.push_back(name_tensors(model, wanted, pool));
  for (const auto& [number, name] : wanted) {
    Value& value = graph.values()[number];
    if (value.name.empty() && !name.empty()) value.name = pool.claim(name, &value);
  }
  if (models.empty()) return write_onnx_with_names(graph);

  // The writer knows only the graph's names, and must not make up one that a model has.
  for (Value& value : graph.values()) {
    if (value.name.empty()) value.name = pool.claim(text("tensor {}", value.id), &value);
  }
  std::string result = write_onnx_with_names(graph);
  for (size_t i = 0; i < models.size(); ++i) {
    onnx::embed_model(*models[i].bytes, changes[i], result);
    for (const auto& [name, value] : models[i].inputs) {
      append_identity(value->name, models[i].tensors.at(name)->name, result);
    }
  }
  return result;
}

std::string with_external_data(std::string_view model, const std::filesystem::path& folder) {
  onnx::parse_model(model);  // It says best what is wrong with other files.
  return watching_files(
      [&] { return onnx::with_external_data_inside(model, onnx::files_below(folder)); });
}

}  // namespace ingot
