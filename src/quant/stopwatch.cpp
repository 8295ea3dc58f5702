#include "quant/stopwatch.h"

#include <algorithm>
#include <charconv>
#include <cmath>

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

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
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
                                       const std::function<Numbers()>& measure) {
  Timing timing{text("{}|{} ", trial_builder_.timing_key, what)};
  for (const auto& [name, tensor] : sample_) timing.key += to_string(tensor.shape());
  for (const bool is_low_precision : recipe) timing.key += is_low_precision ? '8' : 'w';
  if (const auto line = trial_builder_.cache.find("timings", timing.key)) {
    Numbers numbers = parse_numbers(Timing::from_line(*line).value_or(Timing()).tactic);
    if (numbers.size() == count) return numbers;
  }
  std::vector<std::string> words;
  for (const double number : measure())
    words.push_back(std::to_string(std::llround(number / stored_unit)));
  timing.tactic = join(words, ",");
  trial_builder_.cache.store("timings", timing.key, timing.to_line());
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
  const auto measure = [&] {
    return Numbers{median_of(baseline().time(runs_within(baseline(), 300)))};
  };
  return std::max(recalled("milliseconds", baseline_recipe_, 1, measure)[0], stored_unit);
}

/// The two take turns, so that a change in the machine's speed meets both.
double Stopwatch::latency_ratio(const Recipe& recipe) {
  if (recipe == baseline_recipe_) return 1;
  const auto measure = [&] {
    constexpr int rounds = 11;
    Context candidate = prepared(recipe);
    const int runs = runs_within(candidate, 30);
    Numbers ratios;
    for (int round = 0; round < rounds; ++round) {
      trial_builder_.progress("timing engines", round, rounds);
      const double base = std::max(median_of(baseline().time(runs)), stored_unit);
      ratios.push_back(median_of(candidate.time(runs)) / base);
    }
    return Numbers{median_of(ratios)};
  };
  return recalled("ratio", recipe, 1, measure)[0];
}

std::vector<double> Stopwatch::layer_milliseconds(const Recipe& recipe) {
  return recalled("layers", recipe, layers_.all.size(), [&] {
    Context context = prepared(recipe);
    std::map<std::string, std::vector<size_t>> layers_named;
    for (size_t i = 0; i < layers_.all.size(); ++i)
      layers_named[layers_.all[i].names[0]].push_back(i);
    Numbers times(layers_.all.size());
    for (StepTime& step : context.profile(std::max(runs_within(context, 500), 9))) {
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
  });
}

}  // namespace ingot::quant
