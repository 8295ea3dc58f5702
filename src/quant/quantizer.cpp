#include "quant/quantizer.h"

#include <algorithm>
#include <cmath>

#include "quant/batch_axis.h"
#include "quant/calibration.h"
#include "quant/middle_rungs.h"
#include "quant/ranges.h"
#include "quant/stopwatch.h"
#include "quant/weight_only.h"
#include "quant/weight_rounding.h"

namespace ingot::quant {
namespace {

constexpr double default_latency_factor = 1.3;
constexpr const char* bodies_need = "they need samples, and the precision int8 or fp8";

DataType code_type(Precision precision) {
  return precision == Precision::fp8 ? DataType::float8_e4m3fn : DataType::uint8;
}

void check_budgets(const BuildOptions& options, Precision precision) {
  if (precision != Precision::mixed &&
      (options.latency_factor || options.max_error || options.error_metric)) {
    fail("latency_factor, max_error and error_metric are for the precision mixed, not {}",
         precision);
  }
  if (const auto factor = options.latency_factor; factor && !(*factor >= 1)) {
    fail("latency_factor is {}, but must be 1 or more: it multiplies the all-INT8 engine's latency",
         *factor);
  }
  if (const auto error = options.max_error; error && !(*error >= 0)) {
    fail("max_error is {}, but must be 0 or more", *error);
  }
}

}  // namespace

bool has_calibration_data(const BuildOptions& options) {
  const CalibrationOptions& given = options.calibration;
  return !given.data.empty() || given.next_sample || !given.cache.empty();
}

void check_options(const BuildOptions& options, Precision precision) {
  const CalibrationOptions& calibration = options.calibration;
  check_budgets(options, precision);
  if (!options.weights.empty()) {
    weight_bits(options.weights);
    if (is_quantized(precision)) {
      fail("the option weights is for fp32, tf32, fp16 and bf16; {} quantises weights itself",
           precision);
    }
  }
  const bool calibrates_weights = !options.weights.empty() && calibration.cache.empty();
  const bool checks_ranges = precision == Precision::fp16 && calibration.cache.empty();
  const bool pins_8_bits = asks_for(options.layer_precisions, "8-bit");
  if (!is_quantized(precision) &&
      ((has_calibration_data(options) && !calibrates_weights && !checks_ranges) || pins_8_bits)) {
    fail(
        "calibration data and 8-bit layers are for int8, fp8 and mixed, not {}. Samples also "
        "serve fp16 and the option weights",
        precision);
  }
  if (!calibration.data.empty() && calibration.next_sample) {
    fail("calibration has both a path and a function for its samples");
  }
  if (!calibration.cache.empty() && (!calibration.data.empty() || calibration.next_sample)) {
    fail("calibration has both a cache and samples");
  }
  const bool chooses = precision == Precision::mixed || pins_8_bits ||
                       (is_quantized(precision) && asks_for(options.layer_precisions, "wide"));
  if (!has_calibration_data(options) && chooses) {
    fail("choosing precisions needs calibration data: a few dozen typical inputs");
  }
  if (!(calibration.percentile > 0 && calibration.percentile <= 100)) {
    fail("the percentile is {}, but must be above 0 and at most 100", calibration.percentile);
  }
  parse_range_method(calibration.method);
  check_layer_precisions(options.layer_precisions);
}

Quantizer::Quantizer(const ImportedModel& model, const Siblings& siblings,
                     const BuildOptions& options, const Backend& backend,
                     TrialBuilder trial_builder)
    : graph_(model.graph),
      options_(options),
      precision_(parse_precision(options.precision)),
      trial_builder_(std::move(trial_builder)),
      bodies_{options, siblings, backend, code_type(precision_)},
      layers_(graph_, backend, code_type(precision_)),
      samples_(graph_, model.ranges, batch_test_for(graph_, trial_builder_)) {
  const std::vector<std::string> body_layers = bodies_.layer_names(graph_);
  has_layers_in_bodies_ = !body_layers.empty();
  if (layers_.all.empty() && !has_layers_in_bodies_) {
    fail("it has no FP32 or FP16 convolution or product with weights that {} can run in {}",
         backend.target(), precision_);
  }
  if (precision_ == Precision::mixed && !backend.obstacle().empty()) {
    fail("the precision mixed has to time engines, but {}", backend.obstacle());
  }
  add_merged_names(layers_, graph_, siblings);
  pins_ = find_pins(layers_, options.layer_precisions);

  const std::filesystem::path& data = options.calibration.data;
  std::error_code ignored;
  given_ranges_ = options.calibration.cache;
  if (std::filesystem::is_regular_file(data, ignored) &&
      is_calibration_cache(File::open(data).read(0, 16))) {
    given_ranges_ = File::open(data).map().bytes;
  }
  if (given_ranges_.empty()) {
    read_samples(options.calibration, samples_, trial_builder_.progress);
  } else if (precision_ == Precision::mixed) {
    fail("the precision mixed measures errors on samples, which a calibration cache does not hold");
  }
  if (layers_.all.empty() && !can_quantize_bodies()) {
    fail("all of its layers are inside If or Loop: {}", bodies_need);
  }
  expect_8_bit_layers(
      graph_, can_quantize_bodies() ? joined(layers_.names(), body_layers) : layers_.names(),
      options.layer_precisions);
}

std::string Quantizer::key() const {
  const CalibrationOptions& calibration = options_.calibration;
  return text("{} {} {} {} {} {} {} {}", samples_.checksum(), content_name(given_ranges_),
              calibration.method, calibration.percentile, calibration.bias_correction,
              calibration.smoothing, options_.latency_factor.value_or(-1),
              options_.max_error.value_or(-1));
}

std::pair<Graph, std::string> Quantizer::run() {
  find_ranges();
  pin_layers_without_range(layers_, pins_,
                           given_ranges_.empty()
                               ? "its input is 0 in all calibration samples"
                               : "the calibration cache has no range for its input");
  round_weights(graph_, layers_, samples_, calibrating_, options_.calibration, trial_builder_);
  quantize_bodies();
  for (const std::optional<bool>& pin : pins_)
    report_.recipe.push_back(rung_of(pin.value_or(true)));
  report_.calibration_cache = write_calibration_cache(layers_, report_.method == "minmax");
  if (precision_ == Precision::mixed) search_recipe();
  log(LogLevel::info, "{} of {} layers run in 8 bits",
      std::ranges::count(report_.recipe, Rung::eight_bits) +
          std::ranges::count(report_.body_layers, true, &BodyLayer::is_in_8_bits),
      layers_.all.size() + report_.body_layers.size());
  return {quantized_graph(graph_, layers_, report_.recipe), to_json(report_, layers_)};
}

void Quantizer::find_ranges() {
  const bool is_fp8 = precision_ == Precision::fp8;
  if (!given_ranges_.empty()) {
    report_.method = "cache";
    apply_ranges(parse_calibration_cache(given_ranges_), layers_, is_fp8);
    const auto has_range = [&](const Layer& layer) {
      return layers_.activations[layer.activation].range > 0;
    };
    if (std::ranges::any_of(layers_.all, has_range)) return;
    fail("the calibration cache names none of this model's tensors");
  }
  // Spread evenly, as files are often sorted by class.
  constexpr size_t most_held_out = 32;
  const size_t count = samples_.size();
  const size_t stride = std::max<size_t>(std::min<size_t>(count, 4), count / most_held_out);
  for (size_t i = 0; i < count; ++i) {
    const bool is_held_out =
        precision_ == Precision::mixed && count > 1 && i % stride == stride - 1;
    (is_held_out ? held_out_ : calibrating_).push_back(i);
  }
  if (precision_ == Precision::mixed && held_out_.empty()) {
    log(LogLevel::warning,
        "with one sample, errors are measured on the sample that set the ranges");
    held_out_ = calibrating_;
  }
  report_.method = is_fp8 ? "minmax" : options_.calibration.method;
  report_.samples = count;
  if (layers_.all.empty()) return;
  calibrate(graph_, layers_, samples_, calibrating_, options_.calibration, is_fp8, trial_builder_);
}

void Quantizer::quantize_bodies() {
  if (!has_layers_in_bodies_) return;
  if (can_quantize_bodies()) {
    report_.body_layers = bodies_.quantize(graph_, samples_, trial_builder_);
  } else {
    log(LogLevel::warning, "the layers inside If and Loop stay wide: {}", bodies_need);
  }
}

bool Quantizer::can_quantize_bodies() const {
  return precision_ != Precision::mixed && given_ranges_.empty();
}

void Quantizer::search_recipe() {
  const size_t count = layers_.all.size();
  const Recipe high_precision(count, Rung::wide);
  Recipe low_precision;
  for (const Layer& layer : layers_.all)
    low_precision.push_back(rung_of(layers_.activations[layer.activation].range > 0));
  round_weights_in_blocks(layers_);
  const auto build = [&](const Recipe& recipe, Purpose purpose) {
    return trial_builder_.build(quantized_graph(graph_, layers_, recipe), purpose);
  };
  std::vector<Sample> tests;
  tests.reserve(held_out_.size());
  for (const size_t position : held_out_) tests.push_back(samples_[position]);
  const ErrorMeter meter(build(high_precision, Purpose::truth), std::move(tests),
                         options_.error_metric);
  Stopwatch stopwatch(graph_, layers_, low_precision,
                      at_typical_sizes(meter.first_sample(), samples_.inputs()), trial_builder_);

  Measurements model{pins_};
  const Errors high_precision_errors = meter.measure(build(high_precision, Purpose::accuracy));
  report_.baseline_milliseconds = stopwatch.baseline_milliseconds();
  report_.low_precision_ms = stopwatch.layer_milliseconds(low_precision);
  report_.high_precision_ms = stopwatch.layer_milliseconds(high_precision);
  const auto errors_of = [&](size_t layer, Rung rung) {
    Recipe alone = high_precision;
    alone[layer] = rung;
    Errors errors = meter.measure(build(alone, Purpose::accuracy));
    for (size_t i = 0; i < errors.size(); ++i)
      errors[i] = std::max(errors[i] - high_precision_errors[i], 0.0);
    return errors;
  };
  const auto cost_of = [&](size_t layer, double milliseconds) {
    return (milliseconds - report_.low_precision_ms[layer]) / report_.baseline_milliseconds;
  };
  const auto middles =
      fastest_middle_rungs(layers_, bodies_.backend, report_.high_precision_ms, stopwatch);
  model.middles.resize(count);
  for (size_t layer = 0; layer < count; ++layer) {
    trial_builder_.progress("measuring sensitivities", layer, count);
    model.sensitivities.push_back(errors_of(layer, low_precision[layer]));
    report_.sensitivities.push_back(worst_of(model.sensitivities.back()));
    model.costs.push_back(cost_of(layer, report_.high_precision_ms[layer]));
    const std::optional<TimedRung>& middle = middles[layer];
    if (!middle || pins_[layer]) continue;
    model.middles[layer] = {middle->rung, errors_of(layer, middle->rung),
                            cost_of(layer, middle->milliseconds)};
  }
  model.latency_ratio = [&](const Recipe& recipe) { return stopwatch.latency_ratio(recipe); };
  model.error = [&](const Recipe& recipe) {
    return worst_of(meter.measure(build(recipe, Purpose::accuracy), &report_.agreements[recipe]));
  };

  Budget budget{options_.latency_factor, options_.max_error};
  if (!budget.latency_factor && !budget.max_error) budget.latency_factor = default_latency_factor;
  report_.search = search(model, budget);
  has_met_noise_ = stopwatch.has_met_noise();
  report_.recipe = report_.search.curve[report_.search.chosen].recipe;
}

}  // namespace ingot::quant
