#include "plan/lower/lower.h"

#include <algorithm>
#include <unordered_set>

#include "ops/composite.h"
#include "ops/control/control.h"
#include "ops/math/elementwise.h"
#include "ops/tensor/view.h"
#include "plan/lower/caches.h"
#include "plan/lower/calls.h"
#include "plan/lower/chains.h"
#include "plan/lower/channel_padding.h"
#include "plan/lower/fusion.h"
#include "plan/lower/lowering.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/quantized/output_quantization.h"
#include "plan/lower/quantized/quantized.h"
#include "plan/steps/block_matmul.h"
#include "plan/steps/host.h"
#include "plan/steps/node.h"
#include "rewrite/rewrite.h"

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

bool lower_by_table(const Node& node, ScheduleBuilder& builder, bool counts_own_results) {
  return std::ranges::any_of(Registered<Lowering>::all(), [&](const Lowering& lowering) {
    return lowering.counts_own_results == counts_own_results &&
           lowering.accepts(node, builder.backend) && lowering.lower(node, builder);
  });
}

bool has_own_tactics(const Node& node, const Backend& backend) {
  return backend.has_tactics_for(NodeDesc{&node}.table_key()) && backend.handles(node);
}

bool lower_to_node_step(const Node& node, ScheduleBuilder& builder) {
  if (!has_own_tactics(node, builder.backend)) return false;
  std::vector<Operand> inputs;
  bool is_activation = false;
  for (const Value* input : node.inputs) {
    if (input == nullptr) continue;
    inputs.push_back(builder.dense(input, builder.kernel_type(input)));
    is_activation = is_activation || builder.is_activation(inputs.back(), input->type);
  }
  std::vector<Operand> outputs;
  for (const Value* output : node.outputs) {
    outputs.push_back(builder.allocate_for(output, first_integers(output->rank()), is_activation));
  }
  builder.add_step(NodeDesc{&node}, inputs, outputs);
  return true;
}

/// Returns whether there were any.
bool decompose_declined_nodes(Graph& graph, const Backend& backend) {
  bool has_changed = false;
  for_each_node(graph, [&](Node& node) {
    const auto accepts = [&](const Lowering& lowering) { return lowering.accepts(node, backend); };
    if (!node.as<CompositeOperator>() || has_own_tactics(node, backend) ||
        is_block_layer(node, backend) ||
        std::ranges::any_of(Registered<Lowering>::all(), accepts)) {
      return;
    }
    decompose(graph, node);
    has_changed = true;
  });
  return has_changed;
}

std::vector<Origin> origins_of(const Group& group) {
  std::vector<Origin> origins;
  if (group.anchor != nullptr) origins.push_back(group.anchor->origin);
  for (const Node* node : group.nodes) {
    const auto same = std::ranges::find(origins, node->origin.name, &Origin::name);
    if (same == origins.end()) {
      origins.push_back(node->origin);
    } else {
      same->exemption = std::max(same->exemption, node->origin.exemption);
    }
  }
  return origins;
}

/// A pass that dropped a result which is still read would give wrong numbers without a sign.
void expect_written_buffers(const Schedule& schedule) {
  std::vector<bool> is_written(schedule.buffers.size());
  for (const Step& step : schedule.steps) {
    for (const Operand& output : step.outputs) is_written[output.buffer] = true;
  }
  const auto expect_written = [&](const Operand& operand, const std::string& reader) {
    if (is_written[operand.buffer] || product(operand.shape) == 0 ||
        schedule.buffers[operand.buffer].kind != Buffer::Kind::scratch) {
      return;
    }
    fail("internal error: no step writes a buffer that {} reads", reader);
  };
  for (const Step& step : schedule.steps) {
    for (const Operand& input : step.inputs) expect_written(input, "a " + kind_of(step) + " step");
  }
  for (const Operand& output : schedule.outputs) expect_written(output, "an output");
}

}  // namespace

bool is_handled(const Node& node, const Backend& backend) { return backend.handles(node); }

bool takes_floats(const Node& node, const Backend& backend) {
  return takes_any_type(node, backend) && fits_in_float(node.inputs[0]->type);
}

bool takes_any_type(const Node& node, const Backend& backend) {
  return backend.has_kernels() && node.input(0) != nullptr && !has_sub_byte_or_fp8_type(node);
}

Graph prepared_for_lowering(Graph graph, const Backend& backend) {
  for_each_graph(graph, [&](Graph& part) {
    while (decompose_declined_nodes(part, backend)) tidy(part);
  });
  for_each_graph(graph, [&](Graph& part) { prepare_quantization(part, backend); });
  if (backend.needs_aligned_rows()) for_each_graph(graph, pad_channels);
  return graph;
}

Schedule lower(const Graph& graph, const Backend& backend) {
  const std::vector<bool> is_shape_only = find_shape_only_values(graph);
  const auto groups = find_groups(graph, backend, is_shape_only);
  std::unordered_set<const Node*> grouped;
  for (const auto& [last, group] : groups) grouped.insert(group.nodes.begin(), group.nodes.end());

  ScheduleBuilder builder(graph, backend);
  CachePlanner caches(graph, builder);
  for (const Node& node : graph.nodes()) {
    builder.set_origins({node.origin});
    if (node.as<Control>()) {
      lower_call(node, builder);
      continue;
    }
    if (!node.size_deciding_inputs.empty()) {
      if (lower_by_table(node, builder, true)) continue;
      add_shape_readback(node, builder);
    }
    if (const auto group = groups.find(&node); group != groups.end()) {
      builder.set_origins(origins_of(group->second));
      lower_group(group->second, builder);
    }
    const Value* result = node.output();
    if (grouped.contains(&node) || result->constant || result->sizes) continue;
    if (caches.lower(node)) continue;
    if (lower_view(node, builder) || is_shape_only[result->id] || builder.concats().lower(node))
      continue;
    if (!lower_by_table(node, builder, false) && !lower_to_node_step(node, builder)) {
      lower_to_reference(node, builder);
    }
  }
  Schedule schedule = builder.finish(graph);
  if (backend.quantizes_outputs()) fuse_output_quantization(schedule);
  if (!backend.has_kernels()) return schedule;
  inline_pointwise_steps(schedule, backend);
  bypass_copies(schedule, backend);
  fuse_into_matmuls(schedule);
  extend_epilogues(schedule, backend);
  fuse_into_reductions(schedule);
  write_in_place(schedule);
  if (backend.generates_kernels()) form_pointwise_trees(schedule);
  merge_pointwise_siblings(schedule);
  if (backend.generates_kernels()) batch_pointwise_steps(schedule);
  merge_chains(schedule, backend);
  store_in_bfloat(schedule, backend);
  offer_unfused_epilogues(schedule);
  offer_fused_steps(schedule, backend);
  caches.finish(schedule);
  expect_written_buffers(schedule);
  return schedule;
}

}  // namespace ingot
