// Timings that were exported by another build of Ingot, and imported into this one's cache.
#pragma once

#include <set>

#include "core/disk_cache.h"
#include "plan/backend.h"
#include "plan/tune/timing.h"

namespace ingot {

/// What such a timing says about a step, in today's names of tactics.
struct ForeignTiming {
  std::string tactic;
  std::string fallback;
  /// Those of today's tactics that it compared, the winner among them.
  std::set<std::string> compared;
};

/// Files the timing under its hardware and its step alone, beside any others for the same.
void store_foreign_timing(DiskCache& cache, const Timing& timing);

/// Of the timings whose winner is still offered, the one that compared the most tactics. A fused
/// step that has none takes that of a part, which the other build may have run alone.
std::optional<ForeignTiming> find_foreign_timing(const DiskCache& cache,
                                                 const std::string& hardware, const Step& step,
                                                 const SymbolValues& symbols,
                                                 std::span<const Tactic> offered);

}  // namespace ingot
