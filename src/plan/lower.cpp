#include "plan/lower.h"

#include <algorithm>
#include <unordered_set>

#include "ops/join.h"
#include "ops/view.h"
#include "plan/lowering.h"

namespace ingot {
namespace {

void add_discovery(const Node& node, ScheduleBuilder& builder) {
  std::vector<Operand> inputs;
  for (const size_t index : node.size_deciding_inputs) {
    inputs.push_back(builder.dense(node.inputs[index], node.inputs[index]->type));
  }
  builder.add_step(DiscoveryWork{&node}, inputs, {});
}

bool lower_view(const Node& node, ScheduleBuilder& builder) {
  const auto* op = node.as<ViewOperator>();
  if (op == nullptr) return false;
  std::vector<Shape> shapes;
  for (const Value* output : node.outputs) shapes.push_back(output->shape);
  const InputInfos infos(node.inputs);
  Operand source = builder.operand(node.inputs[0]);
  std::vector<Strided> views = op->views(infos, source, shapes);
  if (views.empty() && node.as<Reshaping>()) {
    source = builder.dense(source, source.type);
    views = op->views(infos, source, shapes);
  }
  for (size_t i = 0; i < views.size(); ++i)
    builder.place(node.outputs[i], source.seen_as(views[i]));
  return !views.empty();
}

/// Takes the layout of the last part that is computed, as the ones before it are often constants.
Operand allocate_like_parts(const Node& node, size_t part_count, ScheduleBuilder& builder) {
  const Value* result = node.output();
  Ints order = first_integers(result->shape.size());
  bool is_activation = false;
  for (size_t i = 0; i < part_count; ++i) {
    const Operand part = builder.operand(node.inputs[i]);
    if (!node.inputs[i]->constant && !result->is_output) order = part.storage_order();
    is_activation = is_activation || builder.is_activation(part, result->type);
  }
  return builder.allocate_for(result, order, is_activation);
}

bool lower_concat(const Node& node, ScheduleBuilder& builder) {
  const auto* concat = node.as<Concat>();
  if (concat == nullptr) return false;
  const Operand whole = allocate_like_parts(node, node.inputs.size(), builder);
  const size_t axis = concat->axis(node.output()->rank());
  Dim start = 0;
  for (const Value* input : node.inputs) {
    const Operand slot = whole.seen_as(whole.sliced(axis, start, input->shape[axis]));
    Operand part = builder.operand(input);
    part.shape = slot.shape;  // Equal in every run that passes the node's requirements.
    builder.add_copy(part, slot);
    start = start + input->shape[axis];
  }
  return true;
}

bool lower_pad(const Node& node, ScheduleBuilder& builder) {
  const auto* pad = node.as<Pad>();
  if (pad == nullptr || pad->mode != Pad::Mode::constant) return false;
  const auto amounts = Pad::amounts(InputInfos(node.inputs));
  const Value* fill = node.input(Pad::fill_input);
  if (!amounts || (fill != nullptr && !fill->constant) ||
      !std::ranges::all_of(amounts->before, &Dim::is_never_negative) ||
      !std::ranges::all_of(amounts->after, &Dim::is_never_negative)) {
    return false;
  }
  const Value* x = node.inputs[0];
  const Operand whole = allocate_like_parts(node, 1, builder);
  const Tensor literal = fill != nullptr ? *fill->constant : scalar_tensor(x->type, 0);
  builder.add_pointwise({{.kind = Instruction::Kind::literal, .type = x->type, .literal = literal}},
                        {}, whole);
  Strided inside = whole;
  for (size_t axis = 0; axis < x->shape.size(); ++axis) {
    inside = inside.sliced(axis, amounts->before[axis], x->shape[axis]);
  }
  builder.add_copy(builder.operand(x), whole.seen_as(inside));
  return true;
}

void lower_to_reference(const Node& node, ScheduleBuilder& builder) {
  std::vector<Operand> inputs;
  for (const Value* input : node.inputs) {
    if (input != nullptr) inputs.push_back(builder.dense(input, input->type));
  }
  std::vector<Operand> outputs;
  for (const Value* output : node.outputs) {
    outputs.push_back(
        builder.allocate(output->shape, first_integers(output->rank()), output->type));
    builder.place(output, outputs.back());
  }
  builder.add_step(ReferenceWork{&node}, inputs, outputs);
}

std::vector<Origin> origins_of(const Group& group) {
  std::vector<Origin> origins;
  if (group.anchor != nullptr) origins.push_back(group.anchor->origin);
  for (const Node* node : group.nodes) {
    if (std::ranges::count(origins, node->origin.name, &Origin::name) == 0) {
      origins.push_back(node->origin);
    }
  }
  return origins;
}

}  // namespace

Schedule lower(const Graph& graph, const Backend& backend) {
  const std::vector<bool> is_derived = find_derived_values(graph);
  const auto groups = find_groups(graph, backend, is_derived);
  std::unordered_set<const Node*> grouped;
  for (const auto& [last, group] : groups) grouped.insert(group.nodes.begin(), group.nodes.end());

  ScheduleBuilder builder(graph, backend);
  for (const Node& node : graph.nodes()) {
    builder.set_origins({node.origin});
    if (!node.size_deciding_inputs.empty()) add_discovery(node, builder);
    if (const auto group = groups.find(&node); group != groups.end()) {
      builder.set_origins(origins_of(group->second));
      lower_group(group->second, builder);
    }
    const Value* result = node.output();
    if (grouped.contains(&node) || result->constant || result->sizes) continue;
    if (lower_view(node, builder) || is_derived[result->id]) continue;
    if (lower_concat(node, builder) || lower_pad(node, builder)) continue;
    if (!backend.handles(node) || !lower_to_kernel(node, builder))
      lower_to_reference(node, builder);
  }
  return builder.finish(graph);
}

}  // namespace ingot
