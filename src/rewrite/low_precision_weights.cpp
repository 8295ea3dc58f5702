#include <algorithm>
#include <atomic>
#include <cmath>

#include "core/thread_pool.h"
#include "ops/expr.h"
#include "ops/math/matrix.h"
#include "ops/nn/window.h"
#include "ops/node_builder.h"
#include "ops/quant/block_matmul.h"
#include "ops/tensor/gather.h"
#include "rewrite/rewrite.h"
#include "rewrite/weight_magnitude.h"

namespace ingot {
namespace {

// Smaller lookup tables stay in high precision: they save nothing, and may hold mask constants.
constexpr int64_t smallest_narrow_table = 1024;

bool fits_half(const Tensor& tensor) {
  std::atomic<int64_t> too_large = 0;
  for_each_part(tensor.element_count(), tensor.byte_count(), [&](int64_t first, int64_t end) {
    too_large += std::count_if(tensor.data<float>() + first, tensor.data<float>() + end,
                               [](float x) { return std::abs(x) > largest_half; });
  });
  return too_large == 0;
}

Tensor narrowed(Tensor high_precision, DataType type) {
  Tensor low_precision(type, high_precision.shape());
  for_each_part(
      high_precision.element_count(), high_precision.byte_count(), [&](int64_t first, int64_t end) {
        Tensor part = borrowed_tensor(type, {end - first}, low_precision.data<uint16_t>() + first);
        convert_elements(borrowed_tensor(high_precision.type(), {end - first},
                                         high_precision.data<float>() + first),
                         part);
      });
  return low_precision;
}

/// Block-quantised weights are rounded when they are dequantised.
void mark_block_weights(Graph& graph, DataType type) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    const auto* op = node.as<BlockQuantizedMatMul>();
    if (op == nullptr || node.output()->type != DataType::float32 || node.origin.reads_fp32())
      continue;
    BlockQuantization format = *op;
    format.rounded_to = type;
    NodeBuilder build(graph, &node, node.origin);
    graph.replace_uses(node.output(), build.add(node.op_type, node.inputs, format.attributes()));
    graph.remove_if_unused(node);
  }
}

/// Weights that FP16 would round to a few bits, or to nothing, are scaled up by a power of two. The
/// layer's epilogue undoes that.
void scale_up_tiny_weights(Graph& graph) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if ((!node.as<Conv>() && !node.as<MatMul>()) || node.origin.reads_fp32()) continue;
    const Value* weights = node.inputs[1];
    if (!weights->constant || weights->constant->type() != DataType::float32) continue;
    if (!are_tiny(*weights->constant)) continue;
    const double peak = largest_magnitude(*weights->constant);
    // The largest weight comes to lie between 1/2 and 1.
    const double factor = std::ldexp(1.0, std::min(-1 - std::ilogb(peak), 126));
    Tensor scaled = weights->constant->clone();
    for (float& weight : std::span(scaled.data<float>(), scaled.element_count())) {
      weight *= static_cast<float>(factor);
    }
    NodeBuilder build(graph, &node, node.origin);
    Expr result =
        Expr(build, node.inputs[0]).apply(node.op_type, {build.constant(scaled)}, node.attributes) *
        (1 / factor);
    if (Value* bias = node.input(Conv::bias_input)) {
      result = result + Expr(build, bias).unsqueezed(axes_between(1, result->rank() - 1));
    }
    graph.replace_uses(node.output(), result);
    graph.remove_if_unused(node);
  }
}

}  // namespace

void lower_weight_precision(Graph& graph, DataType type) {
  if (type == DataType::float32) return;
  mark_block_weights(graph, type);
  if (type == DataType::float16) scale_up_tiny_weights(graph);
  for (Value& value : graph.values()) {
    if (!value.constant || value.producer != nullptr || value.type != DataType::float32) continue;
    if (value.is_output || value.consumers.empty()) continue;
    const auto multiplies = [&](const Node* node) {
      return (node->as<Conv>() || node->as<MatMul>()) && node->inputs[1] == &value &&
             !node->origin.reads_fp32();
    };
    const auto reads_narrow = [&](const Node* node) {
      const bool is_large = value.constant->element_count() > smallest_narrow_table;
      return multiplies(node) || (node->as<Gather>() && is_large && !node->origin.reads_fp32());
    };
    if (type != DataType::float16 || fits_half(*value.constant)) {
      if (!std::ranges::all_of(value.consumers, reads_narrow)) continue;
      value.constant = narrowed(*value.constant, type);
    } else if (const auto user = std::ranges::find_if(value.consumers, multiplies);
               user != value.consumers.end()) {
      throw NodeError((*user)->origin,
                      "its weights are too large for FP16; give it the layer precision fp32");
    }
  }
}

}  // namespace ingot
