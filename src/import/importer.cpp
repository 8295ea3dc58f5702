#include "import/importer.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "import/declared_inputs.h"
#include "import/translate.h"

namespace ingot {
namespace {

using onnx::NodeProto;

constexpr int64_t oldest_opset = 7;
constexpr int64_t newest_opset = 29;

std::string full_op_type(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

void refuse_unsupported_operators(const std::vector<NodeProto>& nodes) {
  std::map<std::string, std::vector<const NodeProto*>> unsupported;
  for (const NodeProto& node : nodes) {
    if (!onnx::can_translate(full_op_type(node))) unsupported[full_op_type(node)].push_back(&node);
  }
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [op_type, users] : unsupported) {
    list += text("\n  {}: {} {}", in_quotes(op_type), users.size(),
                 users.size() == 1 ? "node" : "nodes");
    if (!users[0]->name.empty()) list += text(", first {}", in_quotes(users[0]->name));
  }
  fail("the model uses operators that are not supported:{}", list);
}

class Importer {
 public:
  Importer(const SharedBytes& bytes, const onnx::ExternalFiles& files, bool is_stored_graph)
      : proto_(onnx::parse_model(bytes.bytes)),
        decoder_(bytes, files),
        is_stored_graph_(is_stored_graph) {}

  ImportedModel run(const std::map<std::string, ShapeRange>& shapes) {
    refuse_unsupported_operators(proto_.nodes);
    opset_ = proto_.opsets.contains("") ? proto_.opsets.at("") : graph_opset;
    if (opset_ < oldest_opset || opset_ > newest_opset) {
      fail("the model has opset {}; opsets {} to {} are supported", opset_, oldest_opset,
           newest_opset);
    }
    for (const std::string_view message : proto_.initializers) {
      auto [name, tensor] = decoder_.tensor(message);
      define(name, model_.graph.add_constant(std::move(tensor)));
    }
    // Older exporters list the weights among the inputs too.
    std::erase_if(proto_.inputs, [&](const auto& input) { return values_.contains(input.name); });
    onnx::declare_inputs(proto_.inputs, shapes, model_);
    for (Value* input : model_.graph.inputs()) define(input->name, input);
    add_nodes();
    add_outputs();
    return std::move(model_);
  }

 private:
  void define(const std::string& name, Value* value) {
    if (!values_.emplace(name, value).second) fail("tensor {} is defined twice", in_quotes(name));
    if (value->name.empty()) value->name = name;
  }

  Origin origin_of(const NodeProto& node) const {
    if (is_stored_graph_) return {node.name, node.doc};
    const bool needs_name = node.name.empty() && !node.outputs.empty();
    return {needs_name ? node.outputs[0] : node.name, full_op_type(node)};
  }

  const std::string* first_undefined_input(const NodeProto& node) const {
    for (const std::string& name : node.inputs) {
      if (!name.empty() && !values_.contains(name)) return &name;
    }
    return nullptr;
  }

  /// Edited models are not always sorted, so a node waits until its inputs exist.
  void add_nodes() {
    std::map<std::string, std::vector<const NodeProto*>> waiting;
    for (const NodeProto& next : proto_.nodes) {
      std::vector<const NodeProto*> ready{&next};
      while (!ready.empty()) {
        const NodeProto& node = *ready.back();
        ready.pop_back();
        if (const std::string* missing = first_undefined_input(node)) {
          waiting[*missing].push_back(&node);
          continue;
        }
        at_node(origin_of(node), [&] { add_node(node); });
        for (const std::string& name : node.outputs) {
          const auto woken = waiting.extract(name);
          if (woken) ready.insert(ready.end(), woken.mapped().begin(), woken.mapped().end());
        }
      }
    }
    if (!waiting.empty()) explain_stuck_nodes(waiting);
  }

  [[noreturn]] void explain_stuck_nodes(
      const std::map<std::string, std::vector<const NodeProto*>>& waiting) const {
    std::set<std::string> produced;
    for (const NodeProto& node : proto_.nodes)
      produced.insert(node.outputs.begin(), node.outputs.end());
    for (const auto& [name, nodes] : waiting) {
      if (produced.contains(name)) continue;
      throw NodeError(origin_of(*nodes[0]), text("nothing defines its input {}", in_quotes(name)));
    }
    const auto& [name, nodes] = *waiting.begin();
    throw NodeError(origin_of(*nodes[0]),
                    text("its input {} depends on a cycle in the graph", in_quotes(name)));
  }

  void add_node(const NodeProto& node) {
    std::vector<Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? nullptr : values_.at(name));
    }
    size_t output_count = node.outputs.size();
    while (output_count > 0 && node.outputs[output_count - 1].empty()) --output_count;
    if (is_stored_graph_ && output_count == 1 && is_widened_weight(node, inputs)) {
      Value* weights = model_.graph.add_constant(inputs[0]->constant.value());
      weights->type = DataType::float32;
      return define(node.outputs[0], weights);
    }
    onnx::SourceNode source{
        full_op_type(node), opset_,
        std::move(inputs),  AttributeReader(decoder_.attributes(node)),
        output_count,       NodeBuilder(model_.graph, nullptr, origin_of(node))};
    const std::vector<Value*> outputs = onnx::translate(source);
    for (size_t i = 0; i < output_count; ++i) {
      if (!node.outputs[i].empty()) define(node.outputs[i], outputs[i]);
    }
  }

  /// `write_onnx` leaves the origin out only on the Casts that it puts behind narrow weights.
  static bool is_widened_weight(const NodeProto& node, const std::vector<Value*>& inputs) {
    return node.op_type == "Cast" && node.doc.empty() && inputs.size() == 1 &&
           inputs[0] != nullptr && inputs[0]->constant && inputs[0]->type == DataType::float16;
  }

  void add_outputs() {
    if (proto_.outputs.empty()) fail("the model has no outputs");
    std::set<std::string> seen;
    for (const onnx::ValueProto& output : proto_.outputs) {
      if (!seen.insert(output.name).second) continue;
      const auto found = values_.find(output.name);
      if (found == values_.end()) fail("nothing defines the output {}", in_quotes(output.name));
      const DataType type = found->second->type;
      if (output.element_type != 0 && output.element_type != static_cast<int64_t>(type)) {
        fail("output {} is declared as ONNX element type {}, but is computed as {}",
             in_quotes(output.name), output.element_type, type);
      }
      model_.graph.add_output(output.name, found->second);
    }
  }

  onnx::ModelProto proto_;
  onnx::TensorDecoder decoder_;
  bool is_stored_graph_;
  int64_t opset_ = 0;
  ImportedModel model_;
  std::unordered_map<std::string, Value*> values_;
};

}  // namespace

ImportedModel import_onnx(const SharedBytes& model, const onnx::ExternalFiles& files,
                          const std::map<std::string, ShapeRange>& shapes) {
  return Importer(model, files, false).run(shapes);
}

Graph import_stored_graph(const SharedBytes& model, const SharedBytes& weights) {
  return Importer(model, [&](const std::string&) { return weights; }, true).run({}).graph;
}

}  // namespace ingot
