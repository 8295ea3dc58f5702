#include "trtexec/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <numeric>

#include "io/terminal.h"

namespace ingot::cli::trtexec {
namespace {

using Clock = std::chrono::steady_clock;
using Part = double (RunTimes::*)() const;

std::vector<RunTimes> time_stream(const Engine& engine, const Inputs& inputs, const Flags& flags,
                                  Clock::time_point start) {
  const auto now = [&] {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  };
  const bool transfers = !flags.has("noDataTransfers");
  const double warm_up = flags.number("warmUp", 200);
  const double duration = 1e3 * flags.number("duration", 3, -1);
  const auto least_runs = static_cast<size_t>(std::max(flags.number("iterations", 10), 1.0));
  Context context = engine.create_context();
  context.set_inputs(inputs);
  const auto run = [&] {
    RunTimes times{now()};
    if (transfers) {
      context.set_inputs(inputs);
      context.synchronize();
    }
    times.uploaded = transfers ? now() : times.started;
    context.enqueue();
    times.enqueued = now();
    context.synchronize();
    times.computed = now();
    if (transfers) context.outputs();
    times.downloaded = transfers ? now() : times.computed;
    return times;
  };
  while (now() < warm_up || duration < 0) run();
  std::vector<RunTimes> runs{run()};
  while (runs.size() < least_runs || now() < runs[0].started + duration) runs.push_back(run());
  return runs;
}

std::string number(double value) { return with_digits(value, 6); }

double total_of(std::span<const RunTimes> runs, Part part) {
  return std::transform_reduce(runs.begin(), runs.end(), 0.0, std::plus(), std::mem_fn(part));
}

std::string statistics(const std::vector<RunTimes>& runs, Part part,
                       const std::vector<double>& percentiles) {
  std::vector<double> times(runs.size());
  std::ranges::transform(runs, times.begin(), part);
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  std::vector<std::string> parts{"min = " + number(times.front()), "max = " + number(times.back()),
                                 "mean = " + number(total_of(runs, part) / count),
                                 "median = " + number(median)};
  for (const double percent : percentiles) {
    const auto rank = static_cast<size_t>(std::clamp(std::ceil(count * percent / 100), 1.0, count));
    parts.push_back("percentile(" + number(percent) + "%) = " + number(times[rank - 1]));
  }
  return joined(parts, " ms, ") + " ms";
}

void print_averages(std::span<const RunTimes> runs, size_t group) {
  constexpr size_t most_lines = 100;
  report('I', "=== Trace details ===");
  report('I', "Trace averages of " + std::to_string(group) + " runs:");
  for (size_t first = 0; first + group <= runs.size() && first < most_lines * group;
       first += group) {
    const auto mean = [&](Part part) {
      return number(total_of(runs.subspan(first, group), part) / static_cast<double>(group));
    };
    report('I', "Average on " + std::to_string(group) + " runs - GPU latency: " +
                    mean(&RunTimes::compute) + " ms - Host latency: " + mean(&RunTimes::latency) +
                    " ms (enqueue " + mean(&RunTimes::enqueue) + " ms)");
  }
}

}  // namespace

std::vector<RunTimes> time_runs(const Engine& engine, const Tensors& inputs, const Flags& flags) {
  constexpr double most_streams = 256;
  const double count = flags.number("infStreams", 1, 1);
  if (count > most_streams) throw Error("--infStreams is at most " + number(most_streams));
  const Inputs views = views_of(inputs);
  const Clock::time_point start = Clock::now();
  std::vector<std::future<std::vector<RunTimes>>> streams(static_cast<size_t>(count));
  for (auto& stream : streams) {
    stream =
        std::async(std::launch::async, [&] { return time_stream(engine, views, flags, start); });
  }
  std::vector<RunTimes> runs;
  for (auto& stream : streams) std::ranges::copy(stream.get(), std::back_inserter(runs));
  std::ranges::sort(runs, {}, &RunTimes::started);
  return runs;
}

void print_summary(const std::vector<RunTimes>& runs, const Flags& flags) {
  const std::vector<double> percentiles = flags.numbers("percentile", "90,95,99");
  if (std::ranges::max(percentiles) > 100) throw Error("--percentile is from 0 to 100");
  const double seconds =
      (std::ranges::max(runs, {}, &RunTimes::downloaded).downloaded - runs[0].started) / 1e3;
  report('I', "Timing trace has " + std::to_string(runs.size()) + " queries over " +
                  number(seconds) + " s");
  print_averages(runs, static_cast<size_t>(flags.number("avgRuns", 10, 1)));
  report('I', "=== Performance summary ===");
  report('I', "Throughput: " + number(static_cast<double>(runs.size()) / seconds) + " qps");
  const std::pair<std::string, Part> lines[] = {{"Latency", &RunTimes::latency},
                                                {"Enqueue Time", &RunTimes::enqueue},
                                                {"H2D Latency", &RunTimes::upload},
                                                {"GPU Compute Time", &RunTimes::compute},
                                                {"D2H Latency", &RunTimes::download}};
  for (const auto& [label, part] : lines)
    report('I', label + ": " + statistics(runs, part, percentiles));
  report('I', "Total Host Walltime: " + number(seconds) + " s");
  report('I', "Total GPU Compute Time: " + number(total_of(runs, &RunTimes::compute) / 1e3) + " s");
}

}  // namespace ingot::cli::trtexec
