#include "plan/tune/ranking.h"

#include <algorithm>

#include "plan/tune/settling.h"

namespace ingot {

bool rank(std::vector<Finisher>& finishers, const std::string& favourite,
          const std::function<double(const Kernel&)>& time) {
  constexpr size_t most_rivals = 3;
  constexpr double widest_gap = 1.5;
  std::ranges::stable_sort(finishers, {}, &Finisher::milliseconds);
  Times best;
  for (const Finisher& finisher : finishers) best.push_back(finisher.milliseconds);
  const size_t close = std::ranges::upper_bound(best, widest_gap * best.front()) - best.begin();
  Times again = best;
  for (size_t i = 0; i < finishers.size(); ++i) {
    const bool is_rival = close > 1 && i < std::min(close, most_rivals);
    if (is_rival || (i > 0 && finishers[i].tactic.name == favourite))
      again[i] = time(*finishers[i].kernel);
  }
  const auto time_all = [&] {
    Times times;
    for (const Finisher& finisher : finishers) times.push_back(time(*finisher.kernel));
    return times;
  };
  const bool is_settled = !lower_to(best, again) || settle(best, time_all);
  for (size_t i = 0; i < finishers.size(); ++i) finishers[i].milliseconds = best[i];
  std::ranges::stable_sort(finishers, {}, &Finisher::milliseconds);
  return is_settled;
}

void prefer_packing_of(const std::string& chosen, std::vector<Finisher>& finishers) {
  constexpr size_t least_bytes = 1 << 20;
  constexpr double widest_gap = 1.05;
  const auto model =
      std::ranges::find_if(finishers, [&](const Finisher& f) { return f.tactic.name == chosen; });
  if (model == finishers.end() || model->kernel->weights.bytes < least_bytes) return;
  const auto alike = std::ranges::find_if(finishers, [&](const Finisher& f) {
    return f.kernel->weights.memory == model->kernel->weights.memory;
  });
  if (alike->milliseconds <= widest_gap * finishers.front().milliseconds) {
    std::rotate(finishers.begin(), alike, alike + 1);
  }
}

}  // namespace ingot
