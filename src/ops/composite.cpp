#include "ops/composite.h"

namespace ingot {

void CompositeOperator::reference(InputTensors inputs, OutputTensors outputs) const {
  Graph graph;
  NodeBuilder build(graph, nullptr, {"decomposition", "reference"});
  std::vector<Expr> operands;
  for (const Tensor& input : inputs) {
    operands.emplace_back(build, is_present(input) ? build.constant(input) : nullptr);
  }
  const Values results = decompose(build, operands);
  for (const Node& node : graph.nodes()) {
    if (node.output()->constant) continue;
    const std::vector<Tensor> computed = evaluate_node(node, constant_inputs(node).value());
    for (size_t i = 0; i < computed.size(); ++i) node.outputs[i]->constant = computed[i];
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    convert_elements(results[i]->constant.value(), outputs[i]);
  }
}

void decompose(Graph& graph, Node& node) {
  NodeBuilder build(graph, &node, node.origin);
  std::vector<Expr> inputs;
  for (Value* input : node.inputs) inputs.emplace_back(build, input);
  const Values results =
      at_node(node.origin, [&] { return node.as<CompositeOperator>()->decompose(build, inputs); });
  for (size_t i = 0; i < node.outputs.size(); ++i) graph.replace_uses(node.outputs[i], results[i]);
  graph.remove_if_unused(node);
}

}  // namespace ingot
