#include "plan/tune/foreign_timings.h"

#include <algorithm>
#include <cctype>

#include "plan/schedule/unfused_form.h"
#include "plan/tune/former_names.h"

namespace ingot {
namespace {

/// The parts of a `Timing::key`. The baseline and the other tactics follow the step's signature.
enum KeyPart : uint8_t { hardware_part = 1, signature_part, first_tactic_part };

/// One step may have been timed by several builds, and at both -O1 and -O2.
std::string slot_key(const std::string& hardware, const std::string& signature, size_t slot) {
  return text("foreign|{}|{}|{}", hardware, signature, slot);
}

std::vector<Timing> timings_in_slots(const DiskCache& cache, const std::string& hardware,
                                     const std::string& signature) {
  std::vector<Timing> timings;
  while (const auto line = cache.find("timings", slot_key(hardware, signature, timings.size()))) {
    timings.push_back(Timing::from_line(*line).value_or(Timing()));
  }
  return timings;
}

std::optional<ForeignTiming> in_current_names(const Timing& timing,
                                              std::span<const Tactic> offered) {
  const Tactic* winner = find_stored_tactic(offered, timing.tactic);
  const Tactic* own = find_stored_tactic(offered, timing.fallback);
  if (winner != nullptr && !winner->is_vendor) own = winner;
  if (own == nullptr || own->is_vendor) return std::nullopt;
  ForeignTiming foreign{own->name};
  if (winner != nullptr && winner->is_vendor) foreign = {winner->name, own->name};
  const std::vector<std::string> parts = split(timing.key, '|');
  for (size_t i = first_tactic_part; i < parts.size(); ++i) {
    if (const Tactic* rival = find_stored_tactic(offered, parts[i])) {
      foreign.compared.insert(rival->name);
    }
  }
  return foreign;
}

}  // namespace

void store_foreign_timing(DiskCache& cache, const Timing& timing) {
  const std::vector<std::string> parts = split(timing.key, '|');
  // The precision search's entries hold times of whole engines, which only their own build can use.
  const bool names_a_tactic = std::isdigit(static_cast<unsigned char>(timing.tactic.front())) == 0;
  std::string key = timing.key;
  if (names_a_tactic && parts.size() > first_tactic_part) {
    const std::vector<Timing> present =
        timings_in_slots(cache, parts[hardware_part], parts[signature_part]);
    const auto same = std::ranges::find(present, timing.key, &Timing::key);
    key = slot_key(parts[hardware_part], parts[signature_part], same - present.begin());
  }
  cache.store_or_fail("timings", key, timing.to_line());
}

std::optional<ForeignTiming> find_foreign_timing(const DiskCache& cache,
                                                 const std::string& hardware, const Step& step,
                                                 const SymbolValues& symbols,
                                                 std::span<const Tactic> offered) {
  std::vector<Timing> timings = timings_in_slots(cache, hardware, signature_of(step, symbols));
  // So that the order of the imports does not decide.
  std::ranges::sort(timings, {}, &Timing::key);
  std::optional<ForeignTiming> best;
  for (const Timing& timing : timings) {
    std::optional<ForeignTiming> usable = in_current_names(timing, offered);
    if (usable && (!best || usable->compared.size() > best->compared.size())) {
      best = std::move(usable);
    }
  }
  if (best || !step.unfused) return best;
  for (const Step& part : step.unfused->parts) {
    if (!best) best = find_foreign_timing(cache, hardware, part, symbols, offered);
  }
  return best;
}

}  // namespace ingot
