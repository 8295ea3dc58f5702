#include "builder/earlier_engines.h"

#include <algorithm>

#include "builder/description.h"
#include "core/hash.h"
#include "rewrite/recognition.h"

namespace ingot {
namespace {

bool have_same_problems(const Plan& a, const Plan& b) {
  return std::ranges::equal(a.choices, b.choices, [](const auto& left, const auto& right) {
    return std::ranges::equal(left, right, {}, &Choice::problem_size, &Choice::problem_size);
  });
}

}  // namespace

void identify_steps(EngineIndex& index) {
  if (std::ranges::all_of(index.plans, &Plan::has_identities)) return;
  const auto [target, steps] = described_steps(index.description);
  const auto described = std::ranges::find(index.plans, target, &Plan::target);
  if (described == index.plans.end()) return;
  for (Plan& plan : index.plans) {
    if (!plan.has_identities() && have_same_problems(plan, *described)) plan.steps = steps;
  }
}

bool has_plan_from_first_release(const EngineIndex& index, const std::string& target) {
  const auto plan = std::ranges::find(index.plans, target, &Plan::target);
  return plan != index.plans.end() && !plan->has_identities();
}

void drop_unrivalled_tactics(KeptTactics& kept) {
  constexpr std::string_view unrivalled[] = {"arg_extreme", "cumsum",   "generated",
                                             "nms",         "pool",     "radix_select",
                                             "scatter",     "stepwise", "vector"};
  for (std::vector<Choice>& choices : kept.choices) {
    for (Choice& choice : choices) {
      if (std::ranges::count(unrivalled, choice.tactic) > 0) choice.tactic.clear();
    }
  }
}

Graph with_current_operators(Graph graph, const EngineSettings& settings, const Backend& backend) {
  if (settings.graph_build_id == build_id() || !backend.has_kernels()) return graph;
  for (const auto& [name, count] : recognize_operators(graph, settings.disabled_rewrites).counts) {
    log(LogLevel::debug, "the stored graph is brought up to date by {}: {} times", name, count);
  }
  return graph;
}

}  // namespace ingot
