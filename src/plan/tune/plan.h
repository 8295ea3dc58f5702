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

/// What a step is, by which another build of Ingot finds it in a schedule of its own.
struct StepIdentity {
  /// The name of its main node.
  std::string node;
  std::string kind;
  std::string summary;

  bool operator==(const StepIdentity&) const = default;
};

StepIdentity identity_of(const Step& step);

struct Plan {
  bool has_identities() const { return steps.size() == choices.size(); }

  /// A plan is for one build of Ingot and one target. See `keep_tactics` for other builds.
  std::string build_id;
  std::string target;
  /// For each step, numbered as by `all_steps`. Steps on the host have none.
  std::vector<std::vector<Choice>> choices;
  /// In the same order. Release 0.1.0 stored none.
  std::vector<StepIdentity> steps;
  CodeStore code;
  /// What tuning warned of, to be said again when the plan comes from the cache.
  std::vector<std::string> warnings;
  /// `vendor_tactics_on_offer` when it was made.
  std::string vendor_tactics;
  /// Whether the deadline came before all steps were timed, or some times did not settle. This is
  /// not stored.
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
  /// By step, if any: choices to take as they are. The tuner fills in those that have no tactic.
  std::vector<std::vector<Choice>> kept;
};

Plan make_plan(const Schedule& schedule, Backend& backend, TuningOptions options);

/// By step, as the plan numbers them: the fused steps that run at no size, and the links of those
/// that run at every size.
std::vector<bool> find_unused_steps(const Schedule& schedule, const Plan& plan);

/// The names of the vendors' tactics for the schedule, which hold their libraries' versions.
std::string vendor_tactics_on_offer(const Schedule& schedule, const Backend& backend,
                                    const SymbolValues& symbols);

}  // namespace ingot
