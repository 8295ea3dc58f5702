#include "plan/steps/expert_matmul.h"

#include <algorithm>

#include "ops/nn/expert_matmul.h"
#include "plan/lower/lower.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

std::span<Value* const> weights_of(const Node& node) {
  return std::span(node.inputs).subspan(ExpertMatMul::first_weights_input);
}

bool has_expert_kernel(const Node& node, const Backend& backend) {
  const auto is_constant = [](const Value* value) {
    return value->constant && value->constant->element_count() > 0;
  };
  return takes_floats(node, backend) && backend.has_tactics_for(typeid(ExpertMatMulDesc)) &&
         std::ranges::all_of(weights_of(node), is_constant);
}

/// One of `count` equal parts along the first axis, as a matrix over the same memory.
Tensor part_of(Tensor whole, int64_t part, int64_t count) {
  const int64_t columns = whole.shape().back();
  return borrowed_tensor(whole.type(), {whole.element_count() / count / columns, columns},
                         whole.data<char>() + part * (whole.byte_count() / count));
}

Graph graph_of_expert(const Node& node, const ExpertMatMul& op, int64_t expert) {
  Graph graph;
  const Dim rows = graph.add_symbol("rows");
  Values inputs{graph.add_input("x", DataType::float32, {rows, node.inputs[0]->shape.back()})};
  NodeBuilder build(graph, nullptr, node.origin);
  for (const Value* weights : weights_of(node)) {
    const Tensor part = part_of(*weights->constant, expert, op.experts);
    const bool are_scales = op.format && is_floating(part.type());
    inputs.push_back(build.constant(are_scales ? converted(part, DataType::float32) : part));
    if (!op.format) inputs.back()->type = DataType::float32;
  }
  graph.add_output(
      "y", op.format ? build.add(BlockQuantizedMatMul::op_type, inputs, op.format->attributes())
                     : build.add("MatMul", inputs));
  return graph;
}

bool lower_expert_matmul(const Node& node, const ExpertMatMul& op, ScheduleBuilder& builder) {
  ExpertMatMulDesc desc;
  for (int64_t number = 0; number < op.experts; ++number) {
    const auto expert = std::make_shared<ExpertMatMulDesc::Expert>();
    expert->graph = prepared_for_lowering(graph_of_expert(node, op, number), builder.backend);
    expert->schedule = lower(expert->graph, builder.backend);
    if (expert->schedule.steps.size() != 1) fail("internal error: an expert is not one step");
    desc.experts.push_back(expert);
  }
  const Value* x = node.inputs[0];
  const Operand input = builder.dense(x, builder.operand_type(x->type));
  const Operand choices = builder.dense(node.inputs[ExpertMatMul::choices_input], DataType::int64);
  const Operand output = builder.allocate_for(node.output(), first_integers(x->rank()), true);
  builder.add_step(std::move(desc), {input, choices}, {output});
  return true;
}

const Registered<Lowering> expert_matmul_lowerings{
    lowering_of<ExpertMatMul>(lower_expert_matmul, has_expert_kernel)};

}  // namespace

std::string ExpertMatMulDesc::parameters(const Step& /*step*/) const {
  const Step& first = experts.front()->step();
  return text("{} experts, {}", experts.size(), first.desc->parameters(first));
}

double ExpertMatMulDesc::operations(const Step& step, const SymbolValues& symbols) const {
  return 2 * static_cast<double>(step.problem_size(symbols)) *
         static_cast<double>(step.inputs[0].shape.back().evaluate(symbols));
}

}  // namespace ingot
