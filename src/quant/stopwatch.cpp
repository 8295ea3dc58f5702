#include "quant/stopwatch.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "plan/tune/settling.h"
#include "plan/tune/timing.h"

namespace ingot::quant {
namespace {

Tensor repeated_to(const Tensor& source, const Ints& shape) {
  Tensor result = filled_tensor(source.type(), shape, 0);
  for (size_t done = 0; source.byte_count() > 0 && done < result.byte_count();) {
    const size_t count = std::min(source.byte_count(), result.byte_count() - done);
    std::copy_n(source.data<char>(), count, result.data<char>() + done);
    done += count;
  }
  return result;
}

Times least_times(const std::function<Times()>& round, bool& is_settled) {
  constexpr int least_rounds = 5;
  Times best = round();
  for (int done = 2; done < least_rounds; ++done) lower_to(best, round());
  is_settled = settle(best, round);
  return best;
}

Times shared_among_layers(std::vector<StepTime> steps, const Layers& layers) {
  std::map<std::string, std::vector<size_t>> layers_named;
  for (size_t i = 0; i < layers.all.size(); ++i) layers_named[layers.all[i].names[0]].push_back(i);
  Times times(layers.all.size());
  for (StepTime& step : steps) {
    // The layers of a chain share its time.
    if (step.kind != "chain") step.nodes = {step.name};
    std::vector<size_t> members;
    for (std::string& name : step.nodes) {
      if (name.ends_with(conversion_suffix)) name.resize(name.size() - conversion_suffix.size());
      std::ranges::copy(layers_named[name], std::back_inserter(members));
    }
    for (const size_t layer : members) {
      times[layer] += step.milliseconds / static_cast<double>(members.size());
    }
  }
  return times;
}

/// Enough runs to fill about `milliseconds`. The runs that find this out also warm up.
int runs_within(Context& context, double milliseconds) {
  const double each = std::max(std::ranges::min(context.time(3)), 1e-3);
  return static_cast<int>(std::clamp(milliseconds / each, 3.0, 200.0));
}

/// Whole nanoseconds and millionths, which read back exactly.
constexpr double stored_unit = 1e-6;

std::vector<double> parse_numbers(std::string_view list) {
  std::vector<double> numbers;
  for (const char *next = list.data(), *end = next + list.size(); next < end;) {
    uint64_t units = 0;
    const auto parsed = std::from_chars(next, end, units);
    if (parsed.ec != std::errc()) return {};
    numbers.push_back(static_cast<double>(units) * stored_unit);
    next = parsed.ptr + (parsed.ptr < end ? 1 : 0);
  }
  return numbers;
}

}  // namespace

Sample at_typical_sizes(const Sample& sample, const std::vector<TensorInfo>& inputs) {
  Sample result;
  for (const TensorInfo& input : inputs) {
    const Tensor& given = sample.at(input.name);
    Ints shape = given.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (input.typical_shape[axis] > 0) shape[axis] = input.typical_shape[axis];
    }
    result[input.name] = repeated_to(given, shape);
  }
  return result;
}

Stopwatch::Stopwatch(const Graph& graph, const Layers& layers, Recipe baseline, Sample sample,
                     const TrialBuilder& trial_builder)
    : graph_(graph),
      layers_(layers),
      baseline_recipe_(std::move(baseline)),
      sample_(std::move(sample)),
      trial_builder_(trial_builder) {}

Stopwatch::Numbers Stopwatch::recalled(std::string_view what, const Recipe& recipe, size_t count,
                                       const std::function<Numbers(bool& is_settled)>& measure) {
  Timing timing{text("{}|{} ", trial_builder_.timing_key, what)};
  for (const auto& [name, tensor] : sample_) timing.key += to_string(tensor.shape());
  for (const Rung rung : recipe) timing.key += "8qbw"[static_cast<int>(rung)];
  if (const auto line = trial_builder_.cache.find("timings", timing.key)) {
    Numbers numbers = parse_numbers(Timing::from_line(*line).value_or(Timing()).tactic);
    if (numbers.size() == count) return numbers;
  }
  std::vector<std::string> words;
  bool is_settled = true;
  for (const double number : measure(is_settled))
    words.push_back(std::to_string(std::llround(number / stored_unit)));
  timing.tactic = join(words, ",");
  if (is_settled) {
    trial_builder_.cache.store("timings", timing.key, timing.to_line());
  } else if (!std::exchange(has_met_noise_, true)) {
    log(LogLevel::warning,
        "the search's timings did not settle, as on a busy machine, so they are not cached. Build "
        "again when it is quiet");
  }
  return parse_numbers(timing.tactic);
}

Context Stopwatch::prepared(const Recipe& recipe) {
  const Engine engine =
      trial_builder_.build(quantized_graph(graph_, layers_, recipe), Purpose::speed);
  Context context = engine.create_context();
  context.set_inputs(views_of(sample_));
  return context;
}

Context& Stopwatch::baseline() {
  if (!baseline_) baseline_ = prepared(baseline_recipe_);
  return *baseline_;
}

double Stopwatch::baseline_milliseconds() {
  const auto measure = [&](bool& is_settled) {
    const int runs = runs_within(baseline(), 60);
    return least_times([&] { return Times{std::ranges::min(baseline().time(runs))}; }, is_settled);
  };
  return std::max(recalled("milliseconds", baseline_recipe_, 1, measure)[0], stored_unit);
}

/// The two take turns, so that a change in the machine's speed meets both.
double Stopwatch::latency_ratio(const Recipe& recipe) {
  if (recipe == baseline_recipe_) return 1;
  const auto measure = [&](bool& is_settled) {
    Context candidate = prepared(recipe);
    const int runs = runs_within(candidate, 50);
    const auto time_both = [&] {
      trial_builder_.progress("timing engines", 0, 0);
      return Times{std::ranges::min(baseline().time(runs)), std::ranges::min(candidate.time(runs))};
    };
    const Times times = least_times(time_both, is_settled);
    return Numbers{times[1] / std::max(times[0], stored_unit)};
  };
  return recalled("ratio", recipe, 1, measure)[0];
}

std::vector<double> Stopwatch::layer_milliseconds(const Recipe& recipe) {
  return recalled("layers", recipe, layers_.all.size(), [&](bool& is_settled) {
    Context context = prepared(recipe);
    const int runs = runs_within(context, 100);
    std::vector<StepTime> steps;
    const auto time_steps = [&] {
      steps = context.profile(runs);
      Times times;
      for (const StepTime& step : steps) times.push_back(step.milliseconds);
      return times;
    };
    const Times step_times = least_times(time_steps, is_settled);
    for (size_t i = 0; i < steps.size(); ++i) steps[i].milliseconds = step_times[i];
    return shared_among_layers(std::move(steps), layers_);
  });
}

}  // namespace ingot::quant
