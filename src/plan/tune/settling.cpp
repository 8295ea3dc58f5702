#include "plan/tune/settling.h"

#include <algorithm>

namespace ingot {

bool lower_to(Times& best, const Times& fresh) {
  constexpr double chance_factor = 1.25;
  constexpr double chance_milliseconds = 0.005;
  bool has_fallen = false;
  for (size_t i = 0; i < best.size(); ++i) {
    has_fallen = has_fallen || best[i] > chance_factor * fresh[i] + chance_milliseconds;
    best[i] = std::min(best[i], fresh[i]);
  }
  return has_fallen;
}

bool settle(Times& best, const std::function<Times()>& round) {
  constexpr int most_rounds = 8;
  for (int done = 0; done < most_rounds; ++done) {
    if (!lower_to(best, round())) return true;
  }
  return false;
}

}  // namespace ingot
