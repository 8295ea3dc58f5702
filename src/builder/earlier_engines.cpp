#include "builder/earlier_engines.h"

#include <algorithm>

#include "builder/description.h"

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

}  // namespace ingot
