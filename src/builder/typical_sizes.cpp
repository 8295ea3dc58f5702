#include "builder/typical_sizes.h"

#include <algorithm>
#include <map>

#include "core/text.h"

namespace ingot {
namespace {

constexpr int64_t typical_length = 128;
constexpr int64_t long_prompt = 1024;
constexpr int64_t typical_image_side = 224;

struct Refusal {
  const Node* node;
  const Requirement* requirement;
};

std::optional<Refusal> first_refusal(const Graph& graph, const SymbolValues& symbols) {
  const int known = graph.input_symbol_count();
  for (const Node& node : graph.nodes()) {
    for (const Requirement& requirement : node.requirements) {
      const bool is_decided =
          requirement.left.symbols_needed() <= known && requirement.right.symbols_needed() <= known;
      if (is_decided && !requirement.holds(symbols)) return Refusal{&node, &requirement};
    }
  }
  return std::nullopt;
}

bool depends_on(const Requirement& requirement, const SymbolValues& symbols, int symbol) {
  // One step shows in a remainder, and many in a quotient.
  return std::ranges::any_of(Ints{1, 1021}, [&](int64_t step) {
    SymbolValues moved = symbols;
    moved[symbol] = checked_add(moved[symbol], step);
    return requirement.left.evaluate(moved) != requirement.left.evaluate(symbols) ||
           requirement.right.evaluate(moved) != requirement.right.evaluate(symbols);
  });
}

/// Some axes are dynamic in name only, as the head size of a KV cache often is.
void take_required_sizes(const Graph& graph, const std::vector<SymbolRange>& ranges,
                         SymbolValues& symbols) {
  const auto take = [&](const Dim& size, const Dim& required) {
    const auto symbol = size.as_symbol();
    if (!symbol || *symbol >= std::ssize(ranges) || !required.is_static()) return;
    const SymbolRange& range = ranges[*symbol];
    if (range.opt == 0) symbols[*symbol] = std::clamp(required.value(), range.min, range.max);
  };
  for (const Node& node : graph.nodes()) {
    for (const Requirement& requirement : node.requirements) {
      if (requirement.kind != Requirement::Kind::equal) continue;
      take(requirement.left, requirement.right);
      take(requirement.right, requirement.left);
    }
  }
}

SymbolValues guess(const Graph& graph, const std::vector<SymbolRange>& ranges, int64_t batch,
                   int64_t divisor) {
  SymbolValues symbols(graph.symbols().size(), typical_length);
  std::fill_n(symbols.begin() + std::ssize(ranges), graph.spare_symbol_count(), 0);
  for (const Value* input : graph.inputs()) {
    for (size_t axis = 0; axis < input->shape.size(); ++axis) {
      const auto symbol = input->shape[axis].as_symbol();
      if (!symbol) continue;
      const bool is_image_side = input->rank() == 4 && axis >= (input->shape[3] == 3 ? 1 : 2);
      const int64_t size = (is_image_side ? typical_image_side : typical_length) / divisor;
      const SymbolRange& range = ranges[*symbol];
      symbols[*symbol] =
          range.opt > 0 ? range.opt : std::clamp(axis == 0 ? batch : size, range.min, range.max);
    }
  }
  take_required_sizes(graph, ranges, symbols);
  return symbols;
}

/// A decoder's sizes when it adds `tokens` to its cache. Nothing for any other model.
std::optional<SymbolValues> for_new_tokens(const Graph& graph,
                                           const std::vector<SymbolRange>& ranges,
                                           SymbolValues symbols, int64_t tokens) {
  const auto cache = std::ranges::find_if(graph.inputs(), [](const Value* input) {
    return input->name.starts_with("past_key_values") && input->rank() == 4;
  });
  if (cache == graph.inputs().end()) return std::nullopt;
  const int64_t cached = (*cache)->shape[2].evaluate(symbols);
  const std::map<std::string, int64_t> lengths{{"input_ids", tokens},
                                               {"inputs_embeds", tokens},
                                               {"position_ids", tokens},
                                               {"attention_mask", cached + tokens}};
  for (const Value* input : graph.inputs()) {
    if (!lengths.contains(input->name) || input->rank() < 2) continue;
    const std::optional<int> symbol = input->shape[1].as_symbol();
    if (symbol)
      symbols[*symbol] =
          std::clamp(lengths.at(input->name), ranges[*symbol].min, ranges[*symbol].max);
  }
  return first_refusal(graph, symbols) ? std::nullopt : std::optional(symbols);
}

}  // namespace

std::vector<SymbolValues> typical_sizes(const Graph& graph, const std::vector<SymbolRange>& ranges,
                                        const Ints& batches) {
  std::vector<SymbolValues> points;
  for (const int64_t batch : batches) {
    for (int64_t divisor = 1; divisor <= typical_length; divisor *= 2) {
      const SymbolValues symbols = guess(graph, ranges, batch, divisor);
      if (first_refusal(graph, symbols)) continue;
      if (std::ranges::count(points, symbols) == 0) points.push_back(symbols);
      break;
    }
  }
  Ints token_counts{1};
  // Without a batch to vary, only a long prompt shows which tactics suit many rows.
  if (points.size() == 1 && batches.size() > 1) token_counts.push_back(long_prompt);
  for (const int64_t tokens : token_counts) {
    const auto point =
        for_new_tokens(graph, ranges, guess(graph, ranges, batches.front(), 1), tokens);
    if (point && std::ranges::count(points, *point) == 0) points.push_back(*point);
  }
  return points;
}

std::string explain_refusal(const Graph& graph, const std::vector<SymbolRange>& ranges,
                            int64_t batch) {
  const SymbolValues symbols = guess(graph, ranges, batch, 1);
  const auto [node, requirement] = first_refusal(graph, symbols).value();
  std::vector<std::string> axes;
  for (const Value* input : graph.inputs()) {
    for (size_t axis = 0; axis < input->shape.size(); ++axis) {
      const auto symbol = input->shape[axis].as_symbol();
      if (!symbol || !depends_on(*requirement, symbols, *symbol)) continue;
      axes.push_back(
          text("axis {} ({}) of input {}", axis, input->shape[axis], in_quotes(input->name)));
    }
  }
  std::vector<Shape> shapes;
  for (const Shape& shape : requirement->shapes)
    shapes.push_back(to_shape(evaluate(shape, symbols)));
  return text("{}{}. At {}, {}", axes.empty() ? "" : " for ", join(axes, " and "), node->origin,
              requirement->explain(shapes));
}

}  // namespace ingot
