#include "quant/pins.h"

#include <algorithm>
#include <set>

#include "ops/math/matrix.h"
#include "ops/quant/block_matmul.h"
#include "plan/lower/fusion.h"

namespace ingot::quant {

bool matches_pattern(std::string_view name, std::string_view pattern) {
  size_t at = 0;
  size_t next = 0;
  /// Behind the last star: where the pattern goes on, and where the name is to be tried again.
  std::optional<std::pair<size_t, size_t>> retry;
  while (at < name.size()) {
    if (next < pattern.size() && pattern[next] == '*') {
      retry = {++next, at + 1};
    } else if (next < pattern.size() && (pattern[next] == '?' || pattern[next] == name[at])) {
      ++next;
      ++at;
    } else if (retry) {
      next = retry->first;
      at = retry->second++;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

Siblings find_siblings(const Graph& graph) {
  const auto multiplies = [](const Node* node) {
    return node->as<MatMul>() != nullptr || node->as<BlockQuantizedMatMul>() != nullptr;
  };
  Siblings siblings;
  for (const Node& node : graph.nodes()) {
    if (!multiplies(&node)) continue;
    for (const Node* other : node.inputs[0]->consumers) {
      if (other != &node && multiplies(other))
        siblings[node.origin.name].push_back(other->origin.name);
    }
  }
  return siblings;
}

void add_merged_names(Layers& layers, const Graph& graph, const Siblings& siblings) {
  std::set<std::string> remaining;
  for (const Node& node : graph.nodes()) remaining.insert(node.origin.name);
  for (Layer& layer : layers.all) {
    const auto found = siblings.find(layer.names[0]);
    if (found == siblings.end()) continue;
    for (const std::string& name : found->second) {
      if (!remaining.contains(name)) layer.names.push_back(name);
    }
  }
}

void check_layer_precisions(const LayerPrecisions& precisions) {
  for (const auto& [pattern, precision] : precisions) {
    if (precision == "wide" || precision == "8-bit") continue;
    fail("the precision of {} is {}, but must be \"wide\" or \"8-bit\"", in_quotes(pattern),
         in_quotes(precision));
  }
}

std::vector<std::optional<bool>> find_pins(const Graph& graph, const Layers& layers,
                                           const LayerPrecisions& precisions) {
  std::vector<std::optional<bool>> pins(layers.all.size());
  for (const auto& [pattern, precision] : precisions) {
    const auto matches = [&, &wanted = pattern](const std::string& name) {
      return matches_pattern(name, wanted);
    };
    bool has_matched = false;
    for (size_t i = 0; i < pins.size(); ++i) {
      if (std::ranges::none_of(layers.all[i].names, matches)) continue;
      pins[i] = precision != "wide";
      has_matched = true;
    }
    if (has_matched) continue;
    const auto node =
        std::ranges::find_if(graph.nodes(), [&](const Node& n) { return matches(n.origin.name); });
    if (node == graph.nodes().end()) {
      fail("no layer is called {}. The first is {}, and `ingot inspect` lists them all",
           in_quotes(pattern), in_quotes(layers.all.front().names[0]));
    }
    if (precision != "wide") fail("{} cannot run in 8 bits on this device", node->origin);
  }
  return pins;
}

}  // namespace ingot::quant
