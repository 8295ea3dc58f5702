#include "plan/lower/fusion.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ops/math/elementwise.h"
#include "ops/math/matrix.h"
#include "ops/tensor/gather.h"
#include "plan/lower/quantized/encoding.h"
#include "plan/steps/block_matmul.h"

namespace ingot {
namespace {

// Bounds a kernel's arguments and a program's registers.
constexpr size_t most_nodes_in_group = 24;

bool is_lookup(const Node& node) {
  if (node.as<Gather>()) return !is_literal(*node.inputs[1]);
  return node.as<GatherElements>() || node.as<GatherNd>();
}

bool can_be_epilogue(const Group& group, const Node& layer) {
  const auto is_inside = [&](const Value* value) {
    return value->producer == &layer || std::ranges::count(group.nodes, value->producer) > 0;
  };
  const auto fits_epilogue = [&](DataType type) {
    return type == layer.output()->type || type == DataType::float32 || is_8_bit(type);
  };
  const auto can_be_read = [&](const Value* value) {
    if (is_inside(value) || is_literal(*value)) return true;
    return fits_epilogue(value->type) &&
           (value->shape == layer.output()->shape || is_per_filter(*value, layer));
  };
  const Node* last = group.nodes.front();
  return (last->output()->type == layer.output()->type || applies(last, ScalarOp::saturate)) &&
         std::ranges::all_of(group.nodes, [&](const Node* node) {
           return !is_lookup(*node) && std::ranges::all_of(node->inputs, can_be_read);
         });
}

/// The layer whose epilogue would give `value`, if any.
const Node* layer_behind(const Value* value) {
  for (size_t nodes = 0; nodes < most_nodes_in_group; ++nodes) {
    const Node* node = value->producer;
    if (node == nullptr || value->is_output || value->consumers.size() != 1) return nullptr;
    if (is_weighted_layer(*node)) return node;
    if (!node->as<Elementwise>() || node->inputs[0]->shape != value->shape) return nullptr;
    // A result that is stored in 8 bits must not be widened to end a group here.
    if (node->inputs[0]->type != value->type) return nullptr;
    value = node->inputs[0];
  }
  return nullptr;
}

/// Where the results of two layers meet, that of the one with the shorter path behind it. Left out
/// of the epilogue, that layer can run beside the other's path.
std::unordered_set<const Value*> find_shortcuts(const Graph& graph) {
  std::unordered_set<const Value*> shortcuts;
  std::vector<int> layers_deep(graph.values().size());
  for (const Node& node : graph.nodes()) {
    int depth = 0;
    for (const Value* input : node.inputs) {
      if (input != nullptr) depth = std::max(depth, layers_deep[input->id]);
    }
    for (const Value* output : node.outputs) {
      layers_deep[output->id] = depth + (is_weighted_layer(node) ? 1 : 0);
    }
    if (!node.as<Elementwise>() || node.inputs.size() != 2) continue;
    const Value* a = node.inputs[0];
    const Value* b = node.inputs[1];
    if (a->shape != b->shape || !layer_behind(a) || !layer_behind(b)) continue;
    if (layers_deep[a->id] < depth) shortcuts.insert(a);
    if (layers_deep[b->id] < depth) shortcuts.insert(b);
  }
  return shortcuts;
}

/// Works from the outputs backwards, so that a node joins a group only if all its users are in it.
class GroupFinder {
 public:
  /// Each of `ends` is the last value of its group.
  explicit GroupFinder(std::unordered_set<const Value*> ends) : ends_(std::move(ends)) {}

  void visit(const Node& node, bool is_layer) {
    if (!is_layer && !node.as<Elementwise>() && !is_lookup(node)) return;
    Group* group = group_of_all_users(node);
    // Once a group has its anchor, work on its side inputs is left to the layers that produce them.
    if (group == nullptr || group->anchor != nullptr ||
        (is_layer && !can_be_epilogue(*group, node))) {
      group = &groups_[&node];
    }
    if (is_layer) group->anchor = &node;
    group->nodes.push_back(&node);
    membership_[&node] = group;
  }

  std::unordered_map<const Node*, Group> finish() {
    for (auto& [last, group] : groups_) std::ranges::reverse(group.nodes);
    return std::move(groups_);
  }

 private:
  Group* group_of_all_users(const Node& node) const {
    const Value& result = *node.output();
    if (result.is_output || result.consumers.empty() || ends_.contains(&result)) return nullptr;
    const auto first = membership_.find(result.consumers.front());
    if (first == membership_.end()) return nullptr;
    Group* group = first->second;
    for (const Node* user : result.consumers) {
      const auto found = membership_.find(user);
      // Anchors and lookups read memory, not values in registers.
      if (found == membership_.end() || found->second != group || !user->as<Elementwise>()) {
        return nullptr;
      }
    }
    const bool fits = group->nodes.size() < most_nodes_in_group &&
                      result.shape == group->nodes.front()->output()->shape;
    return fits ? group : nullptr;
  }

  std::unordered_set<const Value*> ends_;
  std::unordered_map<const Node*, Group> groups_;
  std::unordered_map<const Node*, Group*> membership_;
};

}  // namespace

bool is_literal(const Value& value) {
  return value.constant && value.constant->element_count() == 1;
}

bool is_weighted_layer(const Node& node) {
  if (!node.as<Conv>() && !node.as<MatMul>()) return false;
  const Value& x = *node.inputs[0];
  const Value& weights = *node.inputs[1];
  if (!weights.constant || weights.constant->element_count() == 0 ||
      !is_floating(node.output()->type)) {
    return false;
  }
  if (node.as<MatMul>()) return weights.rank() == 2 && x.shape.back().is_static();
  return weights.rank() <= 5 && x.shape[1].is_static();
}

size_t filter_axis(const Node& layer) {
  return layer.as<Conv>() ? 1 : layer.output()->shape.size() - 1;
}

bool is_per_filter(const Value& value, const Node& layer) {
  const Shape& output = layer.output()->shape;
  if (value.shape.size() > output.size()) return false;
  Shape padded(output.size() - value.shape.size(), 1);
  padded.insert(padded.end(), value.shape.begin(), value.shape.end());
  Shape wanted(output.size(), 1);
  wanted[filter_axis(layer)] = output[filter_axis(layer)];
  return padded == wanted;
}

std::vector<bool> find_shape_only_values(const Graph& graph) {
  // Work on larger tables is left to the device, which then holds their only copy.
  constexpr int64_t largest_table = 1024;
  std::vector<bool> is_shape_only(graph.values().size());
  const auto is_host_input = [&](const Value* value) {
    if (value == nullptr) return true;
    if (!value->constant) return bool{is_shape_only[value->id]};
    return !is_floating(value->type) || value->constant->element_count() <= largest_table;
  };
  for (const Node& node : graph.nodes()) {
    const bool follows_from_inputs = node.size_deciding_inputs.empty() && !node.op->is_random() &&
                                     std::ranges::all_of(node.inputs, is_host_input);
    for (const Value* output : node.outputs) {
      is_shape_only[output->id] = follows_from_inputs || output->sizes || output->constant;
    }
  }
  return is_shape_only;
}

std::unordered_map<const Node*, Group> find_groups(const Graph& graph, const Backend& backend,
                                                   const std::vector<bool>& is_shape_only) {
  GroupFinder finder(backend.overlaps_steps() ? find_shortcuts(graph)
                                              : std::unordered_set<const Value*>());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (is_shape_only[node.output()->id] || !backend.handles(node)) continue;
    finder.visit(node, is_weighted_layer(node) || is_block_layer(node, backend));
  }
  return finder.finish();
}

}  // namespace ingot
