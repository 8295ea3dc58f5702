#include "plan/plan.h"

#include <algorithm>
#include <set>

#include "core/hash.h"
#include "plan/trial.h"

namespace ingot {
namespace {

/// One step at one size, and the tactics that compete for it.
struct Contest {
  const Step* step;
  const SymbolValues* symbols;
  std::vector<Tactic> entrants;
  std::string plainest;
  Choice result;
};

size_t weight_bytes_of(const Schedule& schedule) {
  size_t bytes = 0;
  for (const Step& step : schedule.steps) {
    const auto* conv = step.as<ConvWork>();
    if (conv != nullptr) bytes += conv->weights->constant.value().byte_count();
  }
  return bytes;
}

class Tuner {
 public:
  Tuner(const Schedule& schedule, Backend& backend, TuningOptions options)
      : schedule_(schedule), backend_(backend), options_(std::move(options)) {}

  std::vector<std::vector<Choice>> choose() {
    std::vector<std::vector<std::pair<int64_t, const Contest*>>> entered;
    for (const Step& step : schedule_.steps) entered.push_back(enter(step));
    hold_contests();
    std::vector<std::vector<Choice>> choices(entered.size());
    for (size_t i = 0; i < entered.size(); ++i) {
      for (const auto& [size, contest] : entered[i]) {
        choices[i].push_back({size, contest->result.tactic, contest->result.fallback});
      }
    }
    return choices;
  }

 private:
  /// Steps that are alike share a contest.
  std::vector<std::pair<int64_t, const Contest*>> enter(const Step& step) {
    std::vector<std::pair<int64_t, const Contest*>> entries;
    if (step.is_on_host()) return entries;
    std::set<int64_t> sizes;
    for (const SymbolValues& symbols : options_.points) {
      const int64_t size = step.problem_size(symbols);
      if (!sizes.insert(size).second) continue;
      Contest contest{&step, &symbols, backend_.tactics(step, symbols)};
      contest.plainest = contest.entrants.back().name;
      std::erase_if(contest.entrants, [&](const Tactic& tactic) { return !may_enter(tactic); });
      if (options_.opt_level == 0 || size <= 0) contest.entrants.resize(1);
      std::string key = text("{}|{}|{}|{}", build_id(), backend_.hardware(),
                             signature_of(step, symbols), contest.plainest);
      for (const Tactic& tactic : contest.entrants) key += "|" + tactic.name;
      entries.emplace_back(size, &contests_.emplace(key, std::move(contest)).first->second);
    }
    return entries;
  }

  bool may_enter(const Tactic& tactic) const {
    if (tactic.is_vendor && (!options_.vendor_kernels || options_.opt_level == 0)) return false;
    return tactic.is_shortlisted || options_.opt_level >= 2;
  }

  bool recall(const std::string& key, Contest& contest) const {
    const auto record = options_.cache.find("timings", key);
    if (!record) return false;
    const size_t space = record->find(' ');
    contest.result = {0, record->substr(0, space), record->substr(space + 1)};
    return true;
  }

  void hold_contests() {
    std::vector<std::pair<const std::string*, Contest*>> open;
    std::vector<KernelRequest> requests;
    for (auto& [key, contest] : contests_) {
      contest.result.tactic = contest.entrants.front().name;
      if (contest.entrants.size() == 1 || recall(key, contest)) continue;
      open.emplace_back(&key, &contest);
      requests.push_back({contest.step, contest.plainest});
      for (const Tactic& tactic : contest.entrants) requests.push_back({contest.step, tactic.name});
    }
    if (open.empty()) return;
    backend_.compile(requests, options_.progress);
    TrialBench bench(backend_, weight_bytes_of(schedule_));
    for (size_t done = 0; done < open.size(); ++done) {
      if (options_.progress) options_.progress("timing tactics", done, open.size());
      Contest& contest = *open[done].second;
      hold(contest, bench);
      options_.cache.store("timings", *open[done].first,
                           contest.result.tactic + " " + contest.result.fallback);
    }
    if (options_.progress) options_.progress("timing tactics", open.size(), open.size());
  }

  void hold(Contest& contest, TrialBench& bench) {
    const Step& step = *contest.step;
    const bool rounds_to_half = step.inputs[0].type == DataType::float16 ||
                                backend_.storage_type(DataType::float32, true) == DataType::float16;
    WeightPool weights;
    const auto attempt = [&](const std::string& tactic) {
      return bench.run(step, *backend_.create_kernel(step, tactic, weights), *contest.symbols);
    };
    const TrialBench::Result expected = attempt(contest.plainest);
    std::pair best{expected.milliseconds, contest.plainest};
    std::pair best_own = best;
    std::string report = text(" {} {:.1f}", contest.plainest, 1000 * expected.milliseconds);
    for (const Tactic& tactic : contest.entrants) {
      if (tactic.name == contest.plainest) continue;
      TrialBench::Result result;
      try {
        result = attempt(tactic.name);
      } catch (const Error& error) {
        if (!tactic.is_vendor) throw;
        report += text(" {} declined ({})", tactic.name, error.what());
        continue;
      }
      if (!TrialBench::agree(result.sample, expected.sample, rounds_to_half)) {
        log(LogLevel::warning, "{}: tactic {} was dropped, because its result is off",
            step.origins.front(), tactic.name);
        continue;
      }
      report += text(" {} {:.1f}", tactic.name, 1000 * result.milliseconds);
      best = std::min(best, {result.milliseconds, tactic.name});
      if (!tactic.is_vendor) best_own = std::min(best_own, {result.milliseconds, tactic.name});
    }
    log(LogLevel::debug, "timed {} {} at size {}, in microseconds:{}", kind_of(step),
        summary_of(step), step.problem_size(*contest.symbols), report);
    contest.result = {0, best.second, best == best_own ? "" : best_own.second};
  }

  const Schedule& schedule_;
  Backend& backend_;
  TuningOptions options_;
  std::map<std::string, Contest> contests_;
};

}  // namespace

Plan make_plan(const Schedule& schedule, Backend& backend, TuningOptions options) {
  const ProgressHandler progress = options.progress;
  Plan plan{std::string(build_id()),
            backend.target(),
            Tuner(schedule, backend, std::move(options)).choose(),
            {}};
  std::vector<KernelRequest> requests;
  for (size_t i = 0; i < plan.choices.size(); ++i) {
    for (const Choice& choice : plan.choices[i]) {
      requests.push_back({&schedule.steps[i], choice.tactic});
      if (!choice.fallback.empty()) requests.push_back({&schedule.steps[i], choice.fallback});
    }
  }
  plan.code = backend.compile(requests, progress);
  return plan;
}

}  // namespace ingot
