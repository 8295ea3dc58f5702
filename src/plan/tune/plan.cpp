#include "plan/tune/plan.h"

#include <algorithm>
#include <set>

#include "core/hash.h"
#include "plan/lower/calls.h"
#include "plan/steps/conv.h"
#include "plan/steps/fused.h"
#include "plan/tune/foreign_timings.h"
#include "plan/tune/ranking.h"
#include "plan/tune/tactic_bench.h"
#include "plan/tune/timing.h"
#include "plan/tune/unfused_tactics.h"
#include "plan/tune/upgrade.h"

namespace ingot {
namespace {

/// One step at one size, and the tactics that compete for it.
struct Contest {
  const Step* step;
  const SymbolValues* symbols;
  std::vector<Tactic> entrants;
  std::string baseline;
  Timing result;
  /// The elements that all its steps write: a rough measure of what a good choice can gain.
  double stake = 0;
  bool may_be_timed = false;
  bool is_settled = true;
  /// That of one of its steps at its largest size, which is decided first.
  const Contest* largest = nullptr;
  /// For a fused step: those of its links at the same sizes, which are decided first too.
  std::vector<const Contest*> links;
};

/// Unwinds the timing when the deadline has come.
struct OutOfTime {};

size_t weight_bytes_of(const Schedule& schedule) {
  size_t bytes = 0;
  for (const Step* step : all_steps(schedule)) {
    for (const Step& layer : layers_of(*step)) {
      const Node* blocks = layer.conv().block_weights;
      bytes += (blocks != nullptr ? blocks->inputs[1] : layer.conv().weights)
                   ->constant.value()
                   .byte_count();
    }
  }
  return bytes;
}

class Autotuner {
 public:
  Autotuner(const Schedule& schedule, Backend& backend, TuningOptions options)
      : schedule_(schedule), backend_(backend), options_(std::move(options)) {}

  Plan choose() {
    std::vector<std::vector<std::pair<int64_t, const Contest*>>> entered;
    const std::vector<SizedStep> steps = sized_steps(schedule_, options_.points);
    entered.reserve(steps.size());
    for (const SizedStep& step : steps) entered.push_back(enter(step));
    hold_contests();
    plan_.choices.resize(entered.size());
    for (size_t i = 0; i < entered.size(); ++i) {
      for (const auto& [size, contest] : entered[i]) {
        plan_.choices[i].push_back({size, contest->result.tactic, contest->result.fallback});
      }
      if (options_.kept.empty()) continue;
      plan_.choices[i] = completed_choices(options_.kept[i], plan_.choices[i]);
    }
    return std::move(plan_);
  }

 private:
  /// Steps that are alike share a contest.
  std::vector<std::pair<int64_t, const Contest*>> enter(const SizedStep& sized) {
    const Step& step = *sized.step;
    std::vector<std::pair<int64_t, const Contest*>> entries;
    if (step.is_on_host()) return entries;
    std::map<int64_t, Contest*> by_size;
    for (const SymbolValues& symbols : *sized.points) {
      const int64_t size = step.problem_size(symbols);
      if (by_size.contains(size)) {
        by_point_[{&step, &symbols}] = by_size[size];
        continue;
      }
      Contest contest{&step, &symbols, backend_.tactics(step, symbols)};
      contest.baseline = contest.entrants.back().name;
      std::erase_if(contest.entrants, [&](const Tactic& tactic) { return !may_enter(tactic); });
      contest.may_be_timed = options_.opt_level > 0 && size > 0 && sized.can_be_timed;
      if (!contest.may_be_timed) contest.entrants.resize(1);
      std::string key = text("{}|{}|{}|{}", build_id(), backend_.hardware(),
                             signature_of(step, symbols), contest.baseline);
      for (const Tactic& tactic : contest.entrants) key += "|" + tactic.name;
      contest.result = {key, untimed_choice(contest)};
      for (const Step& link : std::span(&step - count_links(step), &step)) {
        contest.links.push_back(by_point_.at({&link, &symbols}));
      }
      Contest& shared = contests_.emplace(key, std::move(contest)).first->second;
      shared.stake += static_cast<double>(size);
      entries.emplace_back(size, &shared);
      by_point_[{&step, &symbols}] = by_size[size] = &shared;
    }
    for (const auto& [size, contest] : by_size) contest->largest = by_size.rbegin()->second;
    return entries;
  }

  bool may_enter(const Tactic& tactic) const {
    if (tactic.is_vendor && (!options_.vendor_kernels || options_.opt_level == 0)) return false;
    return tactic.is_shortlisted || options_.opt_level >= 2;
  }

  /// A vendor's tactic wins only by timing.
  static std::string untimed_choice(const Contest& contest) {
    const auto own = std::ranges::find(contest.entrants, false, &Tactic::is_vendor);
    return own == contest.entrants.end() ? contest.baseline : own->name;
  }

  /// The shortlist and the rest.
  std::vector<Tactic> allowed_tactics(const Contest& contest) const {
    std::vector<Tactic> tactics = backend_.tactics(*contest.step, *contest.symbols);
    if (!options_.vendor_kernels) std::erase_if(tactics, std::mem_fn(&Tactic::is_vendor));
    return tactics;
  }

  /// Imported timings may have been edited, so the tactics that they name are checked.
  std::optional<Timing> recall(const Contest& contest) const {
    const auto line = options_.cache.find("timings", contest.result.key);
    std::optional<Timing> timing = line ? Timing::from_line(*line) : std::nullopt;
    if (!timing) return std::nullopt;
    const std::vector<Tactic> allowed = allowed_tactics(contest);
    const auto competes = [&](const std::string& name, bool is_vendor) {
      const auto found = std::ranges::find(allowed, name, &Tactic::name);
      return found != allowed.end() && found->is_vendor == is_vendor;
    };
    const bool has_fallback = !timing->fallback.empty();
    if (competes(timing->tactic, has_fallback) &&
        (!has_fallback || competes(timing->fallback, false))) {
      return timing;
    }
    log(LogLevel::warning,
        "{}: its cached timing names {}, which does not fit, so it is timed again",
        contest.step->origins.front(), in_quotes(timing->tactic));
    return std::nullopt;
  }

  /// Takes the winner of another build's timing, and says whether that settles the contest. It does
  /// not if the cost model's first choice is new to it: then the winner meets the new tactics.
  bool is_settled_by_foreign_timing(Contest& contest) const {
    const std::vector<Tactic> allowed = allowed_tactics(contest);
    const std::optional<ForeignTiming> foreign = find_foreign_timing(
        options_.cache, backend_.hardware(), *contest.step, *contest.symbols, allowed);
    if (!foreign) return false;
    contest.result.tactic = foreign->tactic;
    contest.result.fallback = foreign->fallback;
    if (foreign->compared.contains(untimed_choice(contest))) return true;
    std::erase_if(contest.entrants,
                  [&](const Tactic& tactic) { return foreign->compared.contains(tactic.name); });
    for (const Tactic& tactic : allowed) {
      const bool won = tactic.name == foreign->tactic || tactic.name == foreign->fallback;
      if (won) contest.entrants.push_back(tactic);
    }
    return false;
  }

  void hold_contests() {
    std::vector<Contest*> open;
    for (auto& [key, contest] : contests_) {
      if (!contest.may_be_timed) continue;
      if (std::optional<Timing> timing = recall(contest)) {
        contest.result = *std::move(timing);
      } else if (!is_settled_by_foreign_timing(contest) && contest.entrants.size() > 1) {
        open.push_back(&contest);
      }
    }
    if (!open.empty()) time_until_deadline(open);
    for (const auto& [key, contest] : contests_) {
      for (const std::string& tactic : contest.result.dropped) {
        warn(text("{}: tactic {} was dropped, because its result is off",
                  contest.step->origins.front(), tactic));
      }
    }
  }

  void time_until_deadline(std::vector<Contest*>& open) {
    std::ranges::stable_sort(open, std::greater(), &Contest::stake);
    std::ranges::stable_partition(open, [](const Contest* one) { return one->links.empty(); });
    std::vector<KernelRequest> requests;
    for (const Contest* contest : open) {
      requests.push_back({contest->step, contest->baseline});
      for (const Tactic& tactic : contest->entrants)
        requests.push_back({contest->step, tactic.name});
    }
    const ProgressHandler report = [&](std::string_view phase, size_t done, size_t total) {
      if (options_.progress) options_.progress(phase, done, total);
      const bool is_late =
          options_.deadline && std::chrono::steady_clock::now() >= options_.deadline;
      if (is_late && done < total) throw OutOfTime();
    };
    size_t done = 0;
    const auto checkpoint = [&] { report("timing tactics", done, open.size()); };
    try {
      backend_.compile(requests, report);
      TacticBench bench(backend_, weight_bytes_of(schedule_));
      for (; done < open.size(); ++done) {
        Contest& contest = *open[done];
        contest.result = hold(contest, bench, checkpoint);
        if (!contest.is_settled) continue;
        options_.cache.store("timings", contest.result.key, contest.result.to_line());
      }
      checkpoint();
      if (const auto count = std::ranges::count(open, false, &Contest::is_settled); count > 0) {
        plan_.is_cut_short = true;
        warn(
            text("{} of {} timings did not settle, as on a busy machine, so they are not cached. "
                 "Build again when it is quiet",
                 count, open.size()));
      }
    } catch (const OutOfTime&) {
      plan_.is_cut_short = true;
      warn(
          text("the time budget ran out with {} of {} timings left, so the cost model chose for "
               "those steps",
               open.size() - done, open.size()));
    }
  }

  void warn(const std::string& warning) {
    log_message(LogLevel::warning, warning);
    plan_.warnings.push_back(warning);
  }

  std::unique_ptr<Kernel> kernel_for(const Contest& contest, const std::string& tactic,
                                     WeightPool& weights) {
    if (tactic != apart_tactic) return backend_.create_kernel(*contest.step, tactic, weights);
    std::vector<std::string> winners;
    winners.reserve(contest.links.size());
    for (const Contest* link : contest.links) winners.push_back(link->result.tactic);
    return make_apart_kernel(backend_, *contest.step, winners);
  }

  Timing hold(Contest& contest, TacticBench& bench, const std::function<void()>& checkpoint) {
    const Step& step = *contest.step;
    const double tolerance = TacticBench::tolerance_for(step, backend_);
    WeightPool weights;
    std::vector<Finisher> finishers;
    const auto attempt = [&](const Tactic& tactic) {
      checkpoint();
      std::unique_ptr<Kernel> kernel = kernel_for(contest, tactic.name, weights);
      TacticBench::Result result = bench.run(step, *kernel, *contest.symbols);
      finishers.push_back({tactic, std::move(kernel), result.milliseconds});
      return std::move(result.sample);
    };
    const std::vector<float> expected = attempt({contest.baseline});
    std::vector<std::string> dropped;
    std::string report;
    for (const Tactic& tactic : contest.entrants) {
      if (tactic.name == contest.baseline) continue;
      try {
        if (TacticBench::agree(attempt(tactic), expected, tolerance)) continue;
        // Parts round what passes between them, and made-up inputs can magnify that at will.
        if (!is_unfused(tactic.name)) dropped.push_back(tactic.name);
        finishers.pop_back();
      } catch (const Error& error) {
        if (!tactic.is_vendor) throw;
        report += text(" {} declined ({})", tactic.name, error.what());
      }
    }
    contest.is_settled = rank(finishers, untimed_choice(contest), [&](const Kernel& kernel) {
      checkpoint();
      return bench.run(step, kernel, *contest.symbols).milliseconds;
    });
    if (contest.largest != &contest) prefer_packing_of(contest.largest->result.tactic, finishers);
    for (const Finisher& finisher : finishers) {
      report += text(" {} {:.1f}", finisher.tactic.name, 1000 * finisher.milliseconds);
    }
    log(LogLevel::debug, "timed {} {} at size {}, in microseconds:{}", kind_of(step),
        summary_of(step), step.problem_size(*contest.symbols), report);
    const Tactic& best = finishers.front().tactic;
    const auto own =
        std::ranges::find_if(finishers, [](const Finisher& f) { return !f.tactic.is_vendor; });
    return {contest.result.key, best.name, best.is_vendor ? own->tactic.name : "", dropped};
  }

  const Schedule& schedule_;
  Backend& backend_;
  TuningOptions options_;
  std::map<std::string, Contest> contests_;
  std::map<std::pair<const Step*, const SymbolValues*>, const Contest*> by_point_;
  Plan plan_;
};

}  // namespace

StepIdentity identity_of(const Step& step) {
  return {step.origins.front().name, kind_of(step), summary_of(step)};
}

Plan make_plan(const Schedule& schedule, Backend& backend, TuningOptions options) {
  const ProgressHandler progress = options.progress;
  const std::string vendor_tactics =
      vendor_tactics_on_offer(schedule, backend, options.points.front());
  Plan plan = Autotuner(schedule, backend, std::move(options)).choose();
  plan.build_id = build_id();
  plan.target = backend.target();
  plan.vendor_tactics = vendor_tactics;
  const std::vector<const Step*> steps = all_steps(schedule);
  const std::vector<bool> is_unused = find_unused_steps(schedule, plan);
  std::vector<KernelRequest> requests;
  for (size_t i = 0; i < plan.choices.size(); ++i) {
    plan.steps.push_back(identity_of(*steps[i]));
    if (is_unused[i]) continue;
    for (const Choice& choice : plan.choices[i]) {
      requests.push_back({steps[i], choice.tactic});
      if (!choice.fallback.empty()) requests.push_back({steps[i], choice.fallback});
    }
  }
  plan.code = backend.compile(requests, progress);
  return plan;
}

std::vector<bool> find_unused_steps(const Schedule& schedule, const Plan& plan) {
  const std::vector<const Step*> steps = all_steps(schedule);
  std::vector<bool> is_unused(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t links = count_links(*steps[i]);
    if (links == 0) continue;
    const auto apart = std::ranges::count(plan.choices[i], apart_tactic, &Choice::tactic);
    is_unused[i] = apart == std::ssize(plan.choices[i]);
    for (size_t link = i - links; link < i; ++link) is_unused[link] = apart == 0;
  }
  return is_unused;
}

std::string vendor_tactics_on_offer(const Schedule& schedule, const Backend& backend,
                                    const SymbolValues& symbols) {
  std::set<std::string> names;
  for (const SizedStep& sized : sized_steps(schedule, {symbols})) {
    if (sized.step->is_on_host()) continue;
    for (const Tactic& tactic : backend.tactics(*sized.step, sized.points->front())) {
      if (tactic.is_vendor) names.insert(tactic.name);
    }
  }
  return join({names.begin(), names.end()}, " ");
}

}  // namespace ingot
