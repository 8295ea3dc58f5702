#include <algorithm>

#include "ops/gather.h"
#include "ops/matrix.h"
#include "ops/node_builder.h"
#include "ops/window.h"
#include "rewrite/rewrite.h"

namespace ingot {
namespace {

// Smaller lookup tables stay wide: they save nothing, and may hold mask constants.
constexpr int64_t smallest_narrow_table = 1024;

bool fits_half(const Tensor& tensor) {
  const std::span values(tensor.data<float>(), tensor.element_count());
  return std::ranges::count_if(values, [](float x) { return std::abs(x) > largest_half; }) == 0;
}

}  // namespace

void narrow_weights(Graph& graph, DataType type) {
  if (type == DataType::float32) return;
  for (Value& value : graph.values()) {
    if (!value.constant || value.producer != nullptr || value.type != DataType::float32) continue;
    if (value.is_output || value.consumers.empty()) continue;
    const auto multiplies = [&](const Node* node) {
      return (node->as<Conv>() || node->as<MatMul>()) && node->inputs[1] == &value;
    };
    const auto reads_narrow = [&](const Node* node) {
      const bool is_large = value.constant->element_count() > smallest_narrow_table;
      return multiplies(node) || (node->as<Gather>() && is_large);
    };
    if (type != DataType::float16 || fits_half(*value.constant)) {
      if (!std::ranges::all_of(value.consumers, reads_narrow)) continue;
      value.constant = converted(*value.constant, type);
    } else if (const auto user = std::ranges::find_if(value.consumers, multiplies);
               user != value.consumers.end()) {
      throw NodeError((*user)->origin, "its weights are too large for FP16; use precision fp32");
    }
  }
}

}  // namespace ingot
