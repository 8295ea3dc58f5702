#include "quant/graph_copy.h"

namespace ingot::quant {

GraphCopy::GraphCopy(const Graph& source) : source_(source), copies_(source.values().size()) {
  for (int number = 0; number < source.input_symbol_count(); ++number) {
    graph.add_symbol(to_string(source.symbols()[number]));
  }
  for (const Value* input : source.inputs()) {
    replace(input, graph.add_input(input->name, input->type, input->shape));
  }
}

Value* GraphCopy::operator[](const Value* value) {
  if (value == nullptr) return nullptr;
  Value*& copy = copies_[value->id];
  if (copy == nullptr) copy = graph.add_constant(value->constant.value());
  return copy;
}

std::vector<Value*> GraphCopy::inputs_of(const Node& node) {
  std::vector<Value*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Value* input : node.inputs) inputs.push_back((*this)[input]);
  return inputs;
}

void GraphCopy::add(const Node& node, std::vector<Value*> inputs) {
  const Node& added =
      NodeBuilder(graph, nullptr, node.origin)
          .add_node(node.op_type, std::move(inputs), node.attributes, node.outputs.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) replace(node.outputs[i], added.outputs[i]);
}

Graph GraphCopy::finish() {
  for (const auto& [name, value] : source_.outputs()) graph.add_output(name, (*this)[value]);
  return std::move(graph);
}

GraphCopy copy_of(const Graph& graph) {
  GraphCopy copy(graph);
  for (const Node& node : graph.nodes()) copy.add(node, copy.inputs_of(node));
  return copy;
}

Graph with_outputs(const Graph& graph, const std::vector<const Value*>& values) {
  GraphCopy copy = copy_of(graph);
  const std::string prefix = unused_prefix(graph);
  for (size_t i = 0; i < values.size(); ++i) {
    copy.graph.add_output(text("{}{}", prefix, i), copy[values[i]]);
  }
  return std::move(copy.graph);
}

std::string unused_prefix(const Graph& graph) {
  std::string prefix = "probe";
  for (const Value* input : graph.inputs()) prefix += input->name;
  return prefix;
}

}  // namespace ingot::quant
