// The choices that turn a schedule into kernels.
#pragma once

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
  /// For each step. Steps on the host have none.
  std::vector<std::vector<Choice>> choices;
  CodeStore code;
};

struct TuningOptions {
  /// Sets of symbol values to choose tactics for. The first is the most typical.
  std::vector<SymbolValues> points;
  int opt_level = 0;
  bool vendor_kernels = false;
  DiskCache cache;
  ProgressHandler progress;
};

Plan make_plan(const Schedule& schedule, Backend& backend, TuningOptions options);

}  // namespace ingot
