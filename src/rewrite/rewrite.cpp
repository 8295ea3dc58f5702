#include "rewrite/rewrite.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ops/control/control.h"
#include "rewrite/recognition.h"
#include "rewrite/rule.h"

namespace ingot {
namespace {

constexpr const char* dead_node_rewrite = "remove-dead-nodes";

/// By id, the values that an output depends on. A rule that fired on any other might never stop.
std::vector<bool> find_live_values(const Graph& graph) {
  std::vector<bool> is_live(graph.values().size());
  for (const auto& output : graph.outputs()) is_live[output.value->id] = true;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (std::ranges::none_of(node.outputs, [&](const Value* v) { return is_live[v->id]; }))
      continue;
    for (const Value* input : node.inputs) {
      if (input != nullptr) is_live[input->id] = true;
    }
  }
  return is_live;
}

/// Takes the exemptions from the nodes that no output depends on, and returns the strongest.
Exemption take_exemptions_of_dead_nodes(Graph& graph) {
  const std::vector<bool> is_live = find_live_values(graph);
  Exemption strongest = Exemption::none;
  for (Node& node : graph.nodes()) {
    if (std::ranges::any_of(node.outputs, [&](const Value* v) { return is_live[v->id]; })) continue;
    strongest = std::max(strongest, std::exchange(node.origin.exemption, Exemption::none));
  }
  return strongest;
}

/// The nodes that a rule has added inherit from those that they replace.
void hand_on_exemptions(Graph& graph, size_t first_new_value) {
  const Exemption inherited = take_exemptions_of_dead_nodes(graph);
  for (const Value& value : graph.values() | std::views::drop(first_new_value)) {
    if (value.producer == nullptr) continue;
    Exemption& own = value.producer->origin.exemption;
    own = std::max(own, inherited);
  }
}

/// Offers each node to the rules once, and says whether anything changed.
bool run_pass(Graph& graph, const Rules& rules, bool removes_dead_nodes, int64_t& folded_bytes,
              RewriteReport& report) {
  bool has_changed = false;
  std::vector<bool> is_ahead(graph.values().size(), true);
  const std::vector<bool> is_live =
      removes_dead_nodes ? std::vector<bool>(is_ahead.size(), true) : find_live_values(graph);
  const bool has_exemptions = std::ranges::any_of(
      graph.nodes(), [](const Node& node) { return node.origin.exemption != Exemption::none; });
  if (has_exemptions) take_exemptions_of_dead_nodes(graph);

  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    // Removing a node only ever takes earlier ones with it, so `next` stays valid.
    Node& node = *next++;
    if (const int removed = removes_dead_nodes ? graph.remove_if_unused(node) : 0; removed > 0) {
      report.counts[dead_node_rewrite] += removed;
      has_changed = true;
      continue;
    }
    const auto is_used = [&](const Value* v) {
      return is_live[v->id] && (v->is_output || !v->consumers.empty());
    };
    const bool is_dead = !std::ranges::any_of(node.outputs, is_used);
    const size_t first_new_value = graph.values().size();
    RewriteSite site(graph, node, is_ahead);
    site.folded_bytes = &folded_bytes;
    const auto fired = std::ranges::find_if(rules, [&](const Rule& rule) {
      if (is_dead) return false;
      if (rule.apply(site)) return true;
      if (const char* reason = std::exchange(site.decline_reason, nullptr)) {
        report.declined.push_back(text("{}: {}: {}", rule.name, node.origin, reason));
      }
      return false;
    });
    is_ahead[node.output()->id] = false;
    if (fired == rules.end()) continue;
    ++report.counts[fired->name];
    if (has_exemptions) hand_on_exemptions(graph, first_new_value);
    graph.remove_if_unused(node);
    has_changed = true;
  }
  return has_changed;
}

void check_names(const Rules& rules, const std::vector<std::string>& disabled) {
  std::vector<std::string> names{dead_node_rewrite};
  for (const Rule& rule : rules) names.emplace_back(rule.name);
  for (const std::string& name : disabled) {
    if (std::ranges::count(names, name) > 0) continue;
    fail("there is no rewrite called {}; there are {}", in_quotes(name), join(names, ", "));
  }
}

/// Widening 2-bit weights to FP32 makes them 16 times as large.
int64_t free_folding_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Value& value : graph.values()) {
    if (value.constant) bytes += 16 * static_cast<int64_t>(value.constant->byte_count());
  }
  return bytes;
}

enum class LastPhase { recognition, weights_and_kernel_forms };

RewriteReport run_phases(Graph& graph, const std::vector<std::string>& disabled, LastPhase last) {
  const Rules tidying = joined(folding_rules(), movement_rules());
  const Rules recognising =
      joined(tidying, joined(joined(composite_rules(), norm_rules()), attention_rules()));
  const Rules all =
      joined(joined(recognising, weight_rules()), joined(kernel_form_rules(), late_rules()));
  std::vector<Rules> phases{tidying, recognising};
  if (last == LastPhase::weights_and_kernel_forms) {
    check_names(all, disabled);
    phases.push_back(all);
  }
  const auto is_disabled = [&](const char* name) { return std::ranges::count(disabled, name) > 0; };
  RewriteReport report;
  for_each_graph(graph, [&](Graph& part) {
    int64_t folded_bytes = -free_folding_bytes(part);
    const size_t settled = report.declined.size();
    for (Rules rules : phases) {
      std::erase_if(rules, [&](const Rule& rule) { return is_disabled(rule.name); });
      do {
        report.declined.resize(settled);
      } while (run_pass(part, rules, !is_disabled(dead_node_rewrite), folded_bytes, report));
    }
  });
  return report;
}

}  // namespace

void tidy(Graph& graph) {
  const Rules rules = joined(folding_rules(), movement_rules());
  int64_t folded_bytes = -free_folding_bytes(graph);
  RewriteReport report;
  while (run_pass(graph, rules, true, folded_bytes, report)) report.declined.clear();
}

RewriteReport rewrite(Graph& graph, const std::vector<std::string>& disabled) {
  return run_phases(graph, disabled, LastPhase::weights_and_kernel_forms);
}

RewriteReport recognize_operators(Graph& graph, const std::vector<std::string>& disabled) {
  return run_phases(graph, disabled, LastPhase::recognition);
}

}  // namespace ingot
