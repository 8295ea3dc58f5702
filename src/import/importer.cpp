#include "import/importer.h"

#include <algorithm>

#include "import/boundary.h"
#include "import/broadcast_axes.h"
#include "import/functions.h"
#include "import/missing_axes.h"
#include "import/ops/translate.h"
#include "import/plugin_nodes.h"
#include "plugin/registry.h"

namespace ingot {
namespace {

using onnx::GraphProto;
using onnx::newest_opset;
using onnx::NodeProto;
using onnx::oldest_opset;

void refuse_unsupported_operators(const GraphProto& model) {
  const std::vector<std::string> in_scopes = onnx::scope_operator_names();
  std::map<std::string, std::vector<const NodeProto*>> unsupported;
  for_each_graph(model, [&](const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      const std::string op_type = full_op_type(node);
      if (onnx::can_translate(op_type) || onnx::plugin_for(op_type) ||
          std::ranges::count(in_scopes, op_type) > 0)
        continue;
      unsupported[op_type].push_back(&node);
    }
  });
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [op_type, users] : unsupported) {
    list += text("\n  {}: {} {}", in_quotes(op_type), users.size(),
                 users.size() == 1 ? "node" : "nodes");
    if (!users[0]->name.empty()) list += text(", first {}", in_quotes(users[0]->name));
  }
  fail("the model uses operators that are not supported:{}\n{}", list,
       PluginScope::current().advice());
}

/// The last opset, up to `oldest_opset`, that changed the operator.
int64_t last_early_change(const std::string& op_type) {
  constexpr std::pair<int64_t, std::string_view> changes[] = {
      {2, "GlobalLpPool LpPool Pad Split"},
      {4, "Concat"},
      {5, "Reshape"},
      {6,
       "Abs Cast Ceil Clip Elu Exp Floor HardSigmoid InstanceNormalization LeakyRelu Log Max Mean "
       "Min Neg Reciprocal Relu Selu Sigmoid Sqrt Sum Tanh Tile"},
      {7,
       "Add And AveragePool BatchNormalization Div Dropout Equal GRU Gemm Greater LSTM Less Mul Or "
       "PRelu Pow RNN Sub Upsample Xor"}};
  for (const auto& [opset, names] : changes) {
    if (std::ranges::count(split(names, ' '), op_type) > 0) return opset;
  }
  return 1;
}

/// A model that is too old still reads right if none of its operators has changed since.
void refuse_changed_operators(const GraphProto& model, int64_t opset) {
  for_each_graph(model, [&](const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      if (last_early_change(full_op_type(node)) <= opset) continue;
      fail(
          "the model has opset {}, and {} has changed since; convert the model to opset {} or "
          "later",
          opset, node.op_type, oldest_opset);
    }
  });
}

int64_t checked_opset(const onnx::ModelProto& model) {
  const int64_t opset = model.opsets.contains("") ? model.opsets.at("") : graph_opset;
  if (opset >= oldest_opset && opset <= newest_opset) return opset;
  if (opset >= 1 && opset < oldest_opset) {
    refuse_changed_operators(model, opset);
    return oldest_opset;
  }
  fail("the model has opset {}; opsets {} to {} are supported", opset, oldest_opset, newest_opset);
}

int64_t most_node_imports(const GraphProto& model) {
  constexpr int64_t for_any_model = 100000;
  constexpr int64_t for_each_node = 32;
  int64_t count = 0;
  for_each_graph(model, [&](const GraphProto& graph) { count += std::ssize(graph.nodes); });
  return for_any_model + for_each_node * count;
}

void expect_initializers(const GraphProto& model, std::map<std::string, Tensor> replaced) {
  if (replaced.empty()) return;
  for_each_graph(model, [&](const GraphProto& graph) {
    for (const std::string_view tensor : graph.initializers)
      replaced.erase(onnx::name_of_tensor(tensor));
  });
  if (!replaced.empty())
    fail("it has no initializer called {}", in_quotes(replaced.begin()->first));
}

/// Imports the block until its axes' ties have settled.
ImportedModel import_block(const onnx::Block& block,
                           const std::map<std::string, ShapeRange>& shapes,
                           onnx::ImportState& state) {
  const int64_t most_nodes = state.nodes_left;
  for (onnx::AxisTies ties;; ties.start_attempt()) {
    state.nodes_left = most_nodes;
    ImportedModel model;
    onnx::Scope scope(state, model.graph, ties, 0);
    try {
      add_model_inputs(block, shapes, model, scope);
      add_model_outputs(block, scope.run(block), model.graph);
    } catch (const NodeError&) {
      if (!ties.has_new_ties() && !ties.tie_all()) throw;
    }
    if (ties.has_new_ties()) continue;
    if (state.described != nullptr) *state.described = scope.describe_tensors();
    return model;
  }
}

/// A model that is only ever run with a batch of 1 may count on a Squeeze without axes to drop it.
ImportedModel import_either_squeeze(const onnx::Block& block,
                                    const std::map<std::string, ShapeRange>& shapes,
                                    onnx::ImportState& state) {
  onnx::ImportState second_try = state;
  try {
    return import_block(block, shapes, state);
  } catch (const NodeError& first_error) {
    if (!state.has_open_squeeze) throw;
    second_try.squeezes_first_dynamic_axis = true;
    try {
      return import_block(block, shapes, second_try);
    } catch (const NodeError&) {
      throw NodeError(first_error);
    }
  }
}

ImportedModel import_model(const SharedBytes& bytes, const onnx::ExternalFiles& files,
                           const std::map<std::string, ShapeRange>& shapes, bool is_stored_graph,
                           std::map<std::string, ValueInfo>* described = nullptr,
                           const std::map<std::string, Tensor>& replaced = {}) {
  const onnx::ModelProto proto = onnx::parse_and_inline_functions(bytes.bytes);
  refuse_unsupported_operators(proto);
  onnx::ImportState state{
      {bytes, files}, is_stored_graph, checked_opset(proto), most_node_imports(proto)};
  state.described = described;
  expect_initializers(proto, replaced);
  state.replaced = replaced;
  ImportedModel model = import_either_squeeze(arrange(proto, is_stored_graph), shapes, state);
  if (is_stored_graph) return model;
  find_broadcast_axes(model);
  relax_squeezes(model.graph);
  return model;
}

}  // namespace

ImportedModel import_onnx(const SharedBytes& model, const onnx::ExternalFiles& files,
                          const std::map<std::string, ShapeRange>& shapes,
                          const std::map<std::string, Tensor>& replaced) {
  return import_model(model, files, shapes, false, nullptr, replaced);
}

std::map<std::string, ValueInfo> describe_onnx(const SharedBytes& model) {
  std::map<std::string, ValueInfo> tensors;
  import_model(model, {}, {}, false, &tensors);
  return tensors;
}

Graph import_stored_graph(const SharedBytes& model, const SharedBytes& weights) {
  return import_model(model, [&](const std::string&) { return weights; }, {}, true).graph;
}

}  // namespace ingot
