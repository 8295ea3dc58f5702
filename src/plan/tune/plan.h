// The choices that turn a schedule into kernels.
#pragma once

#include <chrono>

#include "core/disk_cache.h"
#include "plan/backend.h"

namespace ingot {

/// The tactic for problems near one size.
struct Choice {
  int64_t problem_size = 0;
  std::string tactic;
  /// For a vendor's tactic: Ingot's own best, used where the library is absent.
  std::string fallback;
};

struct Plan {
  /// A plan is valid for one build of Ingot and one target.
  std::string build_id;
  std::string target;
  /// For each step, numbered as by `all_steps`. Steps on the host have none.
  std::vector<std::vector<Choice>> choices;
  CodeStore code;
  /// What tuning warned of, to be said again when the plan comes from the cache.
  std::vector<std::string> warnings;
  /// `vendor_tactics_on_offer` when it was made.
  std::string vendor_tactics;
  /// Whether the deadline came before all steps were timed. This is not stored.
  bool is_cut_short = false;
};

struct TuningOptions {
  /// Sets of symbol values to choose tactics for. The first is the most typical.
  std::vector<SymbolValues> points;
  int opt_level = 0;
  bool vendor_kernels = false;
  DiskCache cache;
  ProgressHandler progress;
  std::optional<std::chrono::steady_clock::time_point> deadline;
};

Plan make_plan(const Schedule& schedule, Backend& backend, TuningOptions options);

/// The names of the vendors' tactics for the schedule, which hold their libraries' versions.
std::string vendor_tactics_on_offer(const Schedule& schedule, const Backend& backend,
                                    const SymbolValues& symbols);

}  // namespace ingot
