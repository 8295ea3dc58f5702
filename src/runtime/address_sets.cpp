#include "runtime/address_sets.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ingot {
namespace {

constexpr uint64_t idle_runs_before_eviction = 1024;

}  // namespace

// Two sets with one key only make for a poor choice, never for a wrong address.
void AddressSets::add(uint64_t word) { key_ = std::rotl((key_ ^ word) * 0x9E3779B97F4A7C15, 29); }

bool AddressSets::admit() {
  const uint64_t key = std::exchange(key_, 0) | 1;
  ++run_;
  auto place = std::ranges::find(admitted_, key, &Admitted::key);
  if (place == admitted_.end()) {
    place = std::ranges::min_element(admitted_, {}, &Admitted::last_run);
    const bool is_free = place->key == 0 || run_ - place->last_run > idle_runs_before_eviction;
    if (!is_free || std::ranges::count(refused_, key) == 0) {
      refused_[run_ % refused_.size()] = key;
      return false;
    }
  }
  *place = {key, run_};
  return true;
}

}  // namespace ingot
