// Rewrites that compute ahead of time, or avoid computing twice.
#include <algorithm>
#include <set>

#include "core/limits.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/generator.h"
#include "ops/tensor/view.h"
#include "rewrite/block_weights.h"
#include "rewrite/quantized_weights.h"

namespace ingot {
namespace {

int64_t total_elements(const std::vector<Value*>& values) {
  int64_t total = 0;
  for (const Value* value : values) {
    if (value != nullptr) total = checked_add(total, product(value->shape).value());
  }
  return total;
}

int64_t total_bytes(const std::vector<Value*>& values) {
  int64_t total = 0;
  for (Value* value : std::set(values.begin(), values.end())) {
    if (value != nullptr) total += total_elements({value}) * int64_t(element_bytes(value->type));
  }
  return total;
}

bool fold_constants(RewriteSite& site) {
  constexpr int64_t harmless_elements = 1 << 18;
  const Node& node = site.node;
  if (decodes_layer_weights(node) || leads_to_block_quantized_matmul(node)) return false;
  std::vector<Tensor> results;
  for (const Value* output : node.outputs) {
    if (!is_static(output->shape)) return false;
    if (output->constant) results.push_back(*output->constant);
  }
  if (results.size() != node.outputs.size()) {
    const auto inputs = constant_inputs(node);
    if (!inputs) return false;
    if (total_elements(node.outputs) > 4 * total_elements(node.inputs) + harmless_elements) {
      return site.decline("the result would be far larger than the inputs");
    }
    *site.folded_bytes +=
        std::max<int64_t>(total_bytes(node.outputs) - total_bytes(node.inputs), 0);
    at_node(node.origin, [&] {
      check_limit(&Limits::folding_bytes, *site.folded_bytes,
                  "the bytes that constant folding adds");
    });
    results = evaluate_node(node, *inputs);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    site.graph.replace_uses(node.outputs[i], site.build.constant(results[i]));
  }
  return true;
}

bool fold_shape_arithmetic(RewriteSite& site) {
  const auto is_known = [&](const Value* value) {
    return value->sizes && site.can_express(*value->sizes);
  };
  if (site.node.as<Sizes>() || !std::ranges::all_of(site.node.outputs, is_known)) return false;
  for (Value* output : site.node.outputs) {
    site.graph.replace_uses(
        output, site.build.sizes(output->sizes.value(), output->type, evaluate(output->shape)));
  }
  return true;
}

bool are_interchangeable(const Value* a, const Value* b) {
  constexpr int64_t most_elements_compared = 64;
  if (a == b) return true;
  if (a == nullptr || b == nullptr || a->type != b->type || a->shape != b->shape) return false;
  if (a->sizes) return a->sizes == b->sizes;
  return a->constant && b->constant && a->constant->element_count() <= most_elements_compared &&
         have_same_bits(*a->constant, *b->constant);
}

std::vector<Node*> possible_twins(const RewriteSite& site) {
  // A twin shares every computed input, so the least used one gives the shortest search.
  const Value* shared = nullptr;
  for (const Value* input : site.node.inputs) {
    if (input == nullptr || input->constant || input->sizes) continue;
    if (shared == nullptr || input->consumers.size() < shared->consumers.size()) shared = input;
  }
  if (shared != nullptr) return shared->consumers;
  // Each layer of a decoder may count the positions anew, and all that follows differs by that.
  std::vector<Node*> ranges;
  if (site.node.op_type != "Range") return ranges;
  for (Node& node : site.graph.nodes()) {
    if (node.op_type == "Range" && !node.output()->consumers.empty()) ranges.push_back(&node);
  }
  return ranges;
}

bool merge_repeated_nodes(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.size_deciding_inputs.empty() || node.op->is_random()) return false;
  for (const Node* twin : possible_twins(site)) {
    if (twin->op_type != node.op_type || twin->outputs.size() != node.outputs.size() ||
        !site.comes_earlier(twin) || !are_identical(twin->attributes, node.attributes) ||
        !std::ranges::equal(twin->inputs, node.inputs, are_interchangeable)) {
      continue;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      site.graph.replace_uses(node.outputs[i], twin->outputs[i]);
    }
    return true;
  }
  return false;
}

/// The operand that `node` passes on unchanged, as in x * 1.
Value* neutral_result(const Node& node) {
  if (applies(&node, ScalarOp::cast)) return node.inputs[0];
  const std::pair<ScalarOp, double> neutral_operands[] = {{ScalarOp::add, 0},
                                                          {ScalarOp::mul, 1},
                                                          {ScalarOp::logical_and, 1},
                                                          {ScalarOp::logical_or, 0}};
  for (const auto& [op, neutral] : neutral_operands) {
    if (!applies(&node, op)) continue;
    for (const auto& [kept, other] : either_order(node)) {
      if (other->known_scalar() == neutral) return kept;
    }
  }
  const bool divides_by_one =
      applies(&node, ScalarOp::div) && node.inputs[1]->known_scalar() == 1.0;
  return divides_by_one ? node.inputs[0] : nullptr;
}

bool remove_no_ops(RewriteSite& site) {
  const Node& node = site.node;
  if (node.inputs.empty() || node.outputs.size() != 1) return false;
  Value* kept = neutral_result(node);
  if (node.op_type == "Concat" && node.inputs.size() == 1) kept = node.inputs[0];
  if (const auto amounts = node.as<Pad>() ? Pad::amounts(InputInfos(node.inputs)) : std::nullopt) {
    const Shape none(node.output()->rank(), 0);
    if (amounts->before == none && amounts->after == none) kept = node.inputs[0];
  }
  if (const auto* op = node.as<ViewOperator>()) {
    const Strided source = Strided::dense(node.inputs[0]->shape);
    const auto views = op->views(InputInfos(node.inputs), source, {node.output()->shape});
    if (!views.empty() && views[0].offset == 0 && views[0].is_dense()) kept = node.inputs[0];
  }
  if (kept == nullptr || kept->type != node.output()->type) return false;
  return kept->shape == node.output()->shape && site.replace_with(kept);
}

/// Exported attention masks test `arange(n) >= 0`, which hides that all their rows are the same.
bool fold_range_comparison(RewriteSite& site) {
  const Node& node = site.node;
  if (!applies(&node, ScalarOp::greater_equal) || !site.can_express(node.output()->shape)) {
    return false;
  }
  const Node* range = node.inputs[0]->producer;
  while (range != nullptr && range->as<Reshaping>()) range = range->inputs[0]->producer;
  if (range == nullptr || range->op_type != "Range" || node.inputs[1]->known_scalar() != 0.0) {
    return false;
  }
  if (range->inputs[0]->known_scalar() < 0.0 || range->inputs[2]->known_scalar() <= 0.0) {
    return site.decline("the range may hold negative numbers");
  }
  return site.replace_with(site.build.add("Expand", {site.build.scalar(DataType::boolean, 1),
                                                     site.build.integers(node.output()->shape)}));
}

}  // namespace

Rules folding_rules() {
  return {
      {"transpose-quantized-weights", transpose_quantized_weights},
      {"recognize-block-quantized-matmul", recognize_block_quantized_matmul},
      {"fold-constants", fold_constants},
      {"fold-shape-arithmetic", fold_shape_arithmetic},
      {"remove-no-ops", remove_no_ops},
      {"merge-repeated-nodes", merge_repeated_nodes},
      {"fold-range-comparison", fold_range_comparison},
  };
}

}  // namespace ingot
