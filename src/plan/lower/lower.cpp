#include "plan/lower/lower.h"

#include <algorithm>
#include <unordered_set>

#include "ops/control/control.h"
#include "ops/tensor/view.h"
#include "plan/lower/calls.h"
#include "plan/lower/chains.h"
#include "plan/lower/lower_bulk.h"
#include "plan/lower/lowering.h"
#include "plan/lower/quantized/output_quantization.h"

namespace ingot {
namespace {

void add_shape_readback(const Node& node, ScheduleBuilder& builder) {
  std::vector<Operand> inputs;
  for (const size_t index : node.size_deciding_inputs) {
    inputs.push_back(builder.dense(node.inputs[index], node.inputs[index]->type));
  }
  builder.add_step(ShapeReadbackDesc{&node}, inputs, {});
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
    source = builder.dense(source, source.order_for_reshape(shapes[0]), source.type);
    views = op->views(infos, source, shapes);
  }
  for (size_t i = 0; i < views.size(); ++i)
    builder.place(node.outputs[i], source.seen_as(views[i]));
  return !views.empty();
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
  builder.add_step(ReferenceDesc{&node}, inputs, outputs);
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
  const std::vector<bool> is_shape_only = find_shape_only_values(graph);
  const auto groups = find_groups(graph, backend, is_shape_only);
  std::unordered_set<const Node*> grouped;
  for (const auto& [last, group] : groups) grouped.insert(group.nodes.begin(), group.nodes.end());

  ScheduleBuilder builder(graph, backend);
  ConcatPlanner concats(graph, builder);
  for (const Node& node : graph.nodes()) {
    builder.set_origins({node.origin});
    if (node.as<Control>()) {
      lower_call(node, builder);
      continue;
    }
    const bool is_bulk = backend.has_kernels() && has_bulk_form(node);
    if (!node.size_deciding_inputs.empty() && !(is_bulk && counts_own_results(node))) {
      add_shape_readback(node, builder);
    }
    if (const auto group = groups.find(&node); group != groups.end()) {
      builder.set_origins(origins_of(group->second));
      lower_group(group->second, builder, concats);
    }
    const Value* result = node.output();
    if (grouped.contains(&node) || result->constant || result->sizes) continue;
    if (lower_view(node, builder) || is_shape_only[result->id] || concats.lower(node)) continue;
    if (is_bulk) {
      lower_bulk(node, builder, concats);
    } else if (!lower_plugin(node, builder) &&
               !(backend.handles(node) && lower_to_kernel(node, builder))) {
      lower_to_reference(node, builder);
    }
  }
  Schedule schedule = builder.finish(graph);
  if (backend.quantizes_outputs()) fuse_output_quantization(schedule);
  merge_chains(schedule, backend);
  return schedule;
}

}  // namespace ingot
