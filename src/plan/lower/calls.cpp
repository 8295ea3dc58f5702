#include "plan/lower/calls.h"

#include <algorithm>

#include "ops/control/control.h"
#include "plan/lower/lower.h"
#include "plan/steps/host.h"

namespace ingot {
namespace {

/// The body's symbols at its first call, if it accepts them. What a run finds is taken to be 1.
std::optional<SymbolValues> first_call(const Node& node, const Graph& body,
                                       const SymbolValues& outer) {
  SymbolValues symbols(body.symbols().size(), 1);
  const size_t count = node.inputs.size() - node.as<Control>()->first_argument();
  for (size_t back = 1; back <= count; ++back) {
    const Shape& inside = body.inputs()[body.inputs().size() - back]->shape;
    const Ints sizes = evaluate(node.inputs[node.inputs.size() - back]->shape, outer);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] < 0) return std::nullopt;
      if (const auto symbol = inside[axis].as_symbol()) symbols[*symbol] = sizes[axis];
    }
  }
  for (const Node& inner : body.nodes()) {
    for (const Requirement& requirement : inner.requirements) {
      if (!requirement.holds(symbols)) return std::nullopt;
    }
  }
  return symbols;
}

void add_steps(const Schedule& schedule, std::vector<SymbolValues> points, bool can_be_timed,
               std::vector<SizedStep>& steps) {
  const auto shared = std::make_shared<const std::vector<SymbolValues>>(std::move(points));
  for (const Step& step : schedule.steps) steps.push_back({&step, shared, can_be_timed});
  auto next = schedule.bodies.begin();
  for (const Step& step : schedule.steps) {
    const auto* call = step.as<CallDesc>();
    if (call == nullptr) continue;
    for (const Graph* body : bodies_of(*call->node)) {
      std::vector<SymbolValues> inner;
      for (const SymbolValues& outer : *shared) {
        const auto point = first_call(*call->node, *body, outer);
        if (point && std::ranges::count(inner, *point) == 0) inner.push_back(*point);
      }
      const bool has_points = !inner.empty();
      if (!has_points) inner.emplace_back(body->symbols().size(), 1);
      add_steps(*next++, std::move(inner), can_be_timed && has_points, steps);
    }
  }
}

}  // namespace

void lower_call(const Node& node, ScheduleBuilder& builder) {
  std::vector<Operand> inputs;
  for (const Value* input : node.inputs) inputs.push_back(builder.dense(input, input->type));
  CallDesc desc{&node};
  for (const Value* output : node.outputs) desc.results.push_back(builder.receive(output));
  builder.add_step(std::move(desc), std::move(inputs), {});
  for (const Graph* body : bodies_of(node)) builder.add_body(lower(*body, builder.backend));
}

std::vector<Graph*> called_graphs(const Schedule& schedule) {
  std::vector<Graph*> graphs;
  for (const Step& step : schedule.steps) {
    const auto* call = step.as<CallDesc>();
    if (call == nullptr) continue;
    for (Graph* body : bodies_of(*call->node)) graphs.push_back(body);
  }
  return graphs;
}

std::vector<SizedStep> sized_steps(const Schedule& schedule, std::vector<SymbolValues> points) {
  std::vector<SizedStep> steps;
  add_steps(schedule, std::move(points), true, steps);
  return steps;
}

std::vector<const Step*> all_steps(const Schedule& schedule) {
  std::vector<const Step*> steps;
  for (const Step& step : schedule.steps) steps.push_back(&step);
  for (const Schedule& body : schedule.bodies) {
    for (const Step* step : all_steps(body)) steps.push_back(step);
  }
  return steps;
}

}  // namespace ingot
