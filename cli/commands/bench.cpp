#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <numeric>
#include <optional>

#include "commands/commands.h"
#include "io/files.h"
#include "io/inputs.h"
#include "io/json.h"
#include "io/shapes.h"
#include "io/terminal.h"
#include "report/kinds.h"
#include "report/report.h"

namespace ingot::cli {
namespace {

using Clock = std::chrono::steady_clock;

// A GPU captures its graph once a shape repeats, and that must not be timed.
constexpr int least_warm_up_runs = 3;

struct Measurement {
  std::string device;
  Tensors inputs;
  bool with_transfers = false;
  /// In milliseconds, from the fastest run to the slowest.
  std::vector<double> times;
  std::vector<StepTime> steps;
  /// Only for --steps.
  std::optional<Roofline> roofline;

  double mean() const {
    return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
  }
  double runs_per_second() const { return 1e3 / mean(); }

  /// By nearest rank, so it is a time that some run took.
  double percentile(size_t percent) const { return times[(times.size() * percent + 99) / 100 - 1]; }

  std::vector<std::pair<std::string, double>> latencies() const {
    return {{"min", times.front()},  {"mean", mean()},        {"median", percentile(50)},
            {"p90", percentile(90)}, {"p99", percentile(99)}, {"max", times.back()}};
  }
};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<double> repeat(const std::function<double()>& time_one_run, double seconds,
                           size_t least_runs) {
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (times.size() < least_runs || seconds_since(start) < seconds) {
    times.push_back(time_one_run());
  }
  return times;
}

Measurement measure(const Engine& engine, const Arguments& arguments) {
  const BenchOptions& options = arguments.bench;
  Measurement result{engine.device(), gather_inputs(engine, arguments), options.with_transfers};
  const Inputs inputs = views_of(result.inputs);
  Context context = engine.create_context();
  context.set_inputs(inputs);
  const auto time_one_run = [&] {
    if (!options.with_transfers) return context.time(1).front();
    const Clock::time_point start = Clock::now();
    context.run(inputs);
    return 1e3 * seconds_since(start);
  };
  show_progress("measuring", 0, 0);
  repeat(time_one_run, options.warm_up_seconds, least_warm_up_runs);
  result.times = repeat(time_one_run, options.seconds, options.least_runs);
  std::ranges::sort(result.times);
  if (options.with_steps || !options.trace.empty()) result.steps = context.profile();
  if (options.with_steps) {
    result.roofline.emplace(engine, arguments.build);
  }
  clear_progress();
  return result;
}

void add_steps(Json& json, const std::vector<StepTime>& steps, const Roofline& roofline) {
  json["steps"] = Json::array();
  for (const StepTime& step : steps) {
    json["steps"].push_back({{"name", step.name},
                             {"kind", step.kind},
                             {"tactic", step.tactic},
                             {"summary", step.summary},
                             {"ms", step.milliseconds},
                             {"floor_ms", floor_milliseconds(step, roofline)}});
  }
  json["kinds"] = Json::array();
  for (const KindTime& kind : time_by_kind(steps, roofline)) {
    json["kinds"].push_back({{"kind", kind.name},
                             {"steps", kind.step_count},
                             {"ms", kind.milliseconds},
                             {"floor_ms", kind.floor_milliseconds},
                             {"slow", kind.is_slow()}});
  }
}

void print_json(const Measurement& result) {
  Json json{{"device", result.device},
            {"inputs", Json::object()},
            {"transfers_included", result.with_transfers},
            {"runs", result.times.size()}};
  for (const auto& [name, tensor] : result.inputs) json["inputs"][name] = tensor.shape();
  for (const auto& [name, milliseconds] : result.latencies()) {
    json["latency_ms"][name] = milliseconds;
  }
  json["runs_per_second"] = result.runs_per_second();
  if (result.roofline) add_steps(json, result.steps, *result.roofline);
  std::cout << json.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
}

void print_steps(const std::vector<StepTime>& steps, const Roofline& roofline) {
  double total = 0;
  for (const StepTime& step : steps) total += step.milliseconds;
  std::vector<Row> rows{{"ms", "Share", "Floor", "Kind", "Tactic", "Step", "Work"}};
  for (const StepTime& step : steps) {
    const double share = total > 0 ? step.milliseconds / total : 0;
    rows.push_back({with_decimals(step.milliseconds, 4), with_decimals(100 * share, 1) + "%",
                    with_decimals(floor_milliseconds(step, roofline), 4), step.kind, step.tactic,
                    step.name, step.summary});
  }
  rows.push_back({with_decimals(total, 4), "", "", "in all"});
  print_table(rows, {0, 1, 2});
  std::cout << '\n';
}

void print_kinds(const std::vector<KindTime>& kinds, const Roofline& roofline) {
  std::vector<Row> rows{{"Kind", "Steps", "ms", "Share", "Floor", "Times the floor", ""}};
  for (const KindTime& kind : kinds) {
    rows.push_back({kind.name, std::to_string(kind.step_count), with_decimals(kind.milliseconds, 4),
                    with_decimals(100 * kind.share, 1) + "%",
                    with_decimals(kind.floor_milliseconds, 4),
                    with_decimals(kind.times_the_floor(), 1), kind.is_slow() ? "slow" : ""});
  }
  print_table(rows, {1, 2, 3, 4, 5});
  std::cout << "A floor is the least ms that the arithmetic or the memory traffic would take, at "
            << with_digits(roofline.operations_per_second() / 1e12, 3) << " TFLOP/s and "
            << with_decimals(roofline.bytes_per_second() / 1e9, 0) << " GB/s.\n\n";
}

void print_text(const Measurement& result) {
  std::vector<std::string> inputs;
  for (const auto& [name, tensor] : result.inputs) {
    inputs.push_back(name + " " + shape_text(tensor.shape()));
  }
  std::vector<std::string> latencies;
  for (const auto& [name, milliseconds] : result.latencies()) {
    latencies.push_back(name + " " + with_decimals(milliseconds, milliseconds < 1 ? 4 : 3));
  }
  print_table({
      {"Device", result.device},
      {"Inputs", joined(inputs, ", ")},
      {"Transfers", result.with_transfers ? "included" : "not included (--transfers adds them)"},
      {"Runs", std::to_string(result.times.size())},
      {"Latency, ms", joined(latencies, "  ")},
      {"Throughput", with_decimals(result.runs_per_second(), 1) + " runs/s"},
  });
}

}  // namespace

void bench_command(const Arguments& arguments) {
  const std::string& trace = arguments.bench.trace;
  if (!trace.empty()) check_output(arguments, trace);
  const Measurement result = measure(build_or_load(arguments), arguments);
  if (!trace.empty()) write_trace(trace, result.steps);
  if (arguments.json) {
    print_json(result);
    return;
  }
  if (result.roofline) {
    print_steps(result.steps, *result.roofline);
    print_kinds(time_by_kind(result.steps, *result.roofline), *result.roofline);
  }
  print_text(result);
}

}  // namespace ingot::cli
