#include "plan/tune/upgrade.h"

#include <algorithm>
#include <list>

#include "plan/lower/calls.h"
#include "plan/steps/fused.h"
#include "plan/tune/former_names.h"

namespace ingot {
namespace {

const Choice& nearest(const std::vector<Choice>& choices, const Choice& wanted) {
  return *std::ranges::min_element(choices, {}, [&](const Choice& choice) {
    return std::abs(static_cast<double>(choice.problem_size) -
                    static_cast<double>(wanted.problem_size));
  });
}

/// A step of the new schedule.
struct CurrentStep {
  CurrentStep(const SizedStep& sized, const Backend& backend)
      : step(sized.step), identity(identity_of(*step)) {
    if (step->is_on_host()) return;
    for (const SymbolValues& symbols : *sized.points) {
      offered = backend.tactics(*step, symbols);
      const auto best_own = std::ranges::find(offered, false, &Tactic::is_vendor);
      const int64_t size = step->problem_size(symbols);
      if (std::ranges::count(untimed, size, &Choice::problem_size) > 0) continue;
      untimed.push_back({size, best_own->name});
    }
  }

  bool has_a_choice() const { return std::ranges::count(offered, false, &Tactic::is_vendor) > 1; }

  const Step* step;
  StepIdentity identity;
  std::vector<Tactic> offered;
  /// The cost model's choice at each size that it is tuned for.
  std::vector<Choice> untimed;
};

/// The choice in today's names. Its tactic is empty if neither it nor its fallback is offered.
Choice carried_over(const Choice& stored, const CurrentStep& current) {
  if (has_successors(stored.tactic, current.identity.kind)) {
    return {stored.problem_size, nearest(current.untimed, stored).tactic};
  }
  const std::vector<Tactic>& offered = current.offered;
  const Tactic* winner = find_stored_tactic(offered, stored.tactic);
  const Tactic* fallback = find_stored_tactic(offered, stored.fallback);
  const std::string own = fallback != nullptr && !fallback->is_vendor ? fallback->name : "";
  if (winner == nullptr) return {stored.problem_size, own};
  if (!winner->is_vendor) return {stored.problem_size, winner->name};
  return {stored.problem_size, winner->name,
          own.empty() ? nearest(current.untimed, stored).tactic : own};
}

bool has_tactic(const Choice& choice) { return !choice.tactic.empty(); }

enum class Likeness {
  /// The same kind of step, with the same sizes and fused work.
  same_work,
  /// As many results, though other work may have been fused in or split off.
  same_size,
  /// The same kind of step for the same main node, though it has been padded or has grown.
  same_node,
};

/// The steps of a stored plan that no new step has claimed yet.
class StoredSteps {
 public:
  explicit StoredSteps(const Plan& plan) : plan_(plan) {
    for (size_t i = 0; i < plan.choices.size(); ++i) {
      if (plan.choices[i].empty()) continue;
      if (plan.has_identities()) {
        by_node_[plan.steps[i].node].push_back(i);
      } else {
        by_size_[plan.choices[i].front().problem_size].push_back(i);
      }
    }
  }

  /// The choices of the first stored step that is so alike, or none.
  std::vector<Choice> claim(const CurrentStep& current, Likeness likeness) {
    if (!plan_.has_identities()) {
      // All that is left to go by is the order of the steps of one size.
      return claim_among(by_size_[current.untimed.front().problem_size], current,
                         Likeness::same_size);
    }
    for (const Origin& origin : current.step->origins) {
      std::vector<Choice> choices = claim_among(by_node_[origin.name], current, likeness);
      if (!choices.empty()) return choices;
    }
    return {};
  }

 private:
  bool is_alike(size_t stored, const CurrentStep& current, Likeness likeness) const {
    if (likeness == Likeness::same_work) return plan_.steps[stored] == current.identity;
    if (likeness == Likeness::same_node) {
      return plan_.steps[stored].node == current.identity.node &&
             plan_.steps[stored].kind == current.identity.kind &&
             plan_.choices[stored].size() == current.untimed.size();
    }
    return std::ranges::any_of(plan_.choices[stored], [&](const Choice& choice) {
      return std::ranges::count(current.untimed, choice.problem_size, &Choice::problem_size) > 0;
    });
  }

  std::vector<Choice> claim_among(std::list<size_t>& unclaimed, const CurrentStep& current,
                                  Likeness likeness) const {
    for (auto stored = unclaimed.begin(); stored != unclaimed.end(); ++stored) {
      if (!is_alike(*stored, current, likeness)) continue;
      std::vector<Choice> choices = plan_.choices[*stored];
      for (size_t i = 0; i < choices.size(); ++i) {
        if (likeness == Likeness::same_node)
          choices[i].problem_size = current.untimed[i].problem_size;
        choices[i] = carried_over(choices[i], current);
      }
      if (std::ranges::none_of(choices, has_tactic)) continue;
      unclaimed.erase(stored);
      return choices;
    }
    return {};
  }

  const Plan& plan_;
  std::map<std::string, std::list<size_t>> by_node_;
  std::map<int64_t, std::list<size_t>> by_size_;
};

}  // namespace

KeptTactics keep_tactics(const Plan& stored, const Schedule& schedule, const Backend& backend,
                         const std::vector<SymbolValues>& points) {
  std::vector<CurrentStep> steps;
  for (const SizedStep& sized : sized_steps(schedule, points)) steps.emplace_back(sized, backend);
  KeptTactics kept;
  kept.choices.resize(steps.size());
  StoredSteps unclaimed(stored);
  for (const Likeness likeness : {Likeness::same_work, Likeness::same_size, Likeness::same_node}) {
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].offered.empty() || !kept.choices[i].empty()) continue;
      kept.choices[i] = unclaimed.claim(steps[i], likeness);
    }
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].step->as<FusedDesc>()) {
      // The links have their tuned tactics, which an untimed fused kernel might lose to.
      const bool is_new = kept.choices[i].empty();
      if (is_new) kept.choices[i] = steps[i].untimed;
      for (Choice& choice : kept.choices[i]) {
        if (is_new || !has_tactic(choice)) choice.tactic = apart_tactic;
      }
      continue;
    }
    if (!steps[i].has_a_choice()) continue;
    ++kept.tunable_steps;
    if (kept.choices[i].empty() || !std::ranges::all_of(kept.choices[i], has_tactic)) {
      kept.untuned.push_back(steps[i].step->origins.front());
    }
  }
  return kept;
}

std::vector<Choice> completed_choices(std::vector<Choice> kept, const std::vector<Choice>& fresh) {
  if (kept.empty()) return fresh;
  for (Choice& choice : kept) {
    if (!has_tactic(choice)) choice.tactic = nearest(fresh, choice).tactic;
  }
  return kept;
}

}  // namespace ingot
