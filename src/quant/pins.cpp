#include "quant/pins.h"

#include <algorithm>
#include <ranges>

#include "ops/control/control.h"
#include "ops/math/elementwise.h"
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

Siblings find_siblings(Graph& graph) {
  const auto multiplies = [](const Node* node) {
    return node->as<MatMul>() != nullptr || node->as<BlockQuantizedMatMul>() != nullptr;
  };
  Siblings siblings;
  for_each_graph(graph, [&](const Graph& part) {
    for (const Node& node : part.nodes()) {
      if (!multiplies(&node)) continue;
      for (const Node* other : node.inputs[0]->consumers) {
        if (other != &node && multiplies(other))
          siblings[node.origin.name].push_back(other->origin.name);
      }
    }
  });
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
    if (precision == "fp32" || precision == "wide" || precision == "8-bit") continue;
    fail(R"(the precision of {} is {}, but must be "wide" or "8-bit" or "fp32")",
         in_quotes(pattern), in_quotes(precision));
  }
}

bool asks_for(const LayerPrecisions& precisions, std::string_view precision) {
  return std::ranges::count(precisions, precision, &LayerPrecisions::value_type::second) > 0;
}

void expect_matches(const LayerPrecisions& precisions, const std::set<std::string>& node_names) {
  for (const std::string& pattern : precisions | std::views::keys) {
    const auto matches = [&](const std::string& name) { return matches_pattern(name, pattern); };
    if (node_names.contains(pattern) || std::ranges::any_of(node_names, matches)) continue;
    fail("no layer is called {}. `ingot inspect` lists the nodes of each step", in_quotes(pattern));
  }
}

void pin_nodes_to_fp32(Graph& graph, const LayerPrecisions& precisions) {
  for_each_graph(graph, [&](Graph& part) {
    for (Node& node : part.nodes()) {
      for (const auto& [pattern, precision] : precisions) {
        if (!matches_pattern(node.origin.name, pattern)) continue;
        node.origin.exemption = precision == "fp32" ? Exemption::fp32 : Exemption::none;
      }
    }
  });
}

void warn_of_narrow_pinned_nodes(Graph& graph) {
  std::vector<const Node*> narrow;
  for_each_graph(graph, [&](Graph& part) {
    for (const Node& node : part.nodes()) {
      const DataType type = node.output()->type;
      if (node.origin.exemption == Exemption::fp32 && is_floating(type) &&
          element_bytes(type) == 2 && !applies(&node, ScalarOp::cast)) {
        narrow.push_back(&node);
      }
    }
  });
  if (narrow.empty()) return;
  log(LogLevel::warning, "{}{} cannot be pinned to FP32, because the model gives it the type {}",
      narrow[0]->origin, narrow.size() > 1 ? text(", like {} more,", narrow.size() - 1) : "",
      narrow[0]->output()->type);
}

void expect_8_bit_layers(const Graph& graph, const std::vector<std::string>& layer_names,
                         const LayerPrecisions& precisions) {
  for (const auto& [pattern, precision] : precisions) {
    const auto matches = [&wanted = pattern](const std::string& name) {
      return matches_pattern(name, wanted);
    };
    if (precision != "8-bit" || std::ranges::any_of(layer_names, matches)) continue;
    const auto node =
        std::ranges::find_if(graph.nodes(), [&](const Node& n) { return matches(n.origin.name); });
    fail("{} cannot run in 8 bits on this device",
         node != graph.nodes().end() ? to_string(node->origin) : in_quotes(pattern));
  }
}

Pins find_pins(const Layers& layers, const LayerPrecisions& precisions) {
  Pins pins;
  for (const Layer& layer : layers.all) {
    std::optional<bool>& pin = pins.emplace_back();
    for (const auto& [pattern, precision] : precisions) {
      for (const std::string& name : layer.names) {
        if (matches_pattern(name, pattern)) pin = precision == "8-bit";
      }
    }
    // A layer also inherits from the nodes that were folded into it.
    if (layer.node->origin.exemption == Exemption::fp32) pin = false;
  }
  return pins;
}

void pin_layers_without_range(const Layers& layers, Pins& pins, std::string_view reason) {
  std::vector<const Layer*> lacking;
  for (size_t i = 0; i < pins.size(); ++i) {
    const Layer& layer = layers.all[i];
    if (layers.activations[layer.activation].range > 0) continue;
    if (pins[i] == true) fail("{} cannot run in 8 bits: {}", layer.node->origin, reason);
    pins[i] = false;
    lacking.push_back(&layer);
  }
  if (lacking.empty()) return;
  log(LogLevel::warning, "{} stays wide, as {}{}", lacking[0]->node->origin, reason,
      lacking.size() > 1 ? text(", and so do {} more layers", lacking.size() - 1) : "");
}

}  // namespace ingot::quant
