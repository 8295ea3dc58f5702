#include "builder/typical_sizes.h"

#include <algorithm>

namespace ingot {
namespace {

constexpr int64_t typical_length = 128;
constexpr int64_t typical_image_side = 224;

bool is_accepted(const Graph& graph, const SymbolValues& symbols) {
  const int known = graph.input_symbol_count();
  const auto holds = [&](const Requirement& requirement) {
    return requirement.left.symbols_needed() > known ||
           requirement.right.symbols_needed() > known || requirement.holds(symbols);
  };
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) {
    return std::ranges::all_of(node.requirements, holds);
  });
}

SymbolValues guess(const Graph& graph, const std::vector<SymbolRange>& ranges, int64_t batch,
                   int64_t divisor) {
  SymbolValues symbols(graph.symbols().size(), typical_length);
  for (const Value* input : graph.inputs()) {
    for (size_t axis = 0; axis < input->shape.size(); ++axis) {
      const auto symbol = input->shape[axis].as_symbol();
      if (!symbol) continue;
      const bool is_image_side = input->rank() == 4 && axis >= 2;
      const int64_t size = (is_image_side ? typical_image_side : typical_length) / divisor;
      const SymbolRange& range = ranges[*symbol];
      symbols[*symbol] =
          range.opt > 0 ? range.opt : std::clamp(axis == 0 ? batch : size, range.min, range.max);
    }
  }
  return symbols;
}

}  // namespace

std::vector<SymbolValues> typical_sizes(const Graph& graph, const std::vector<SymbolRange>& ranges,
                                        const Ints& batches) {
  std::vector<SymbolValues> points;
  for (const int64_t batch : batches) {
    for (int64_t divisor = 1; divisor <= typical_length; divisor *= 2) {
      const SymbolValues symbols = guess(graph, ranges, batch, divisor);
      if (!is_accepted(graph, symbols)) continue;
      if (std::ranges::count(points, symbols) == 0) points.push_back(symbols);
      break;
    }
  }
  return points;
}

}  // namespace ingot
