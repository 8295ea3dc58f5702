// Two passes in FP32: one for each channel's extent, and one for a histogram of each tensor.
#include "quant/calibration.h"

#include <algorithm>
#include <cmath>

#include "plan/lower/fusion.h"
#include "quant/graph_copy.h"
#include "quant/ranges.h"
#include "quant/smoothing.h"

namespace ingot::quant {
namespace {

using List = std::vector<double>;

/// A transformer's few large activations carry much of its signal.
constexpr double linear_clipping_cost = 30;

/// Calls `visit(channel, values)` for each run of a channel's elements.
template <class Visit>
void for_each_run(const Tensor& tensor, size_t axis, const Visit& visit) {
  const Lanes lanes(tensor.shape(), axis);
  const auto* next = tensor.data<float>();
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (int64_t channel = 0; channel < lanes.length; ++channel, next += lanes.inner) {
      visit(channel, std::span(next, lanes.inner));
    }
  }
}

struct Extents {
  explicit Extents(int64_t channels)
      : lows(channels), highs(channels), sums(channels), squares(channels) {}

  void add(const Tensor& tensor, size_t axis) {
    for_each_run(tensor, axis, [&](int64_t channel, std::span<const float> values) {
      float low = 0;
      float high = 0;
      double sum = 0;
      double square = 0;
      for (const float x : values) {
        low = std::min(low, x);
        high = std::max(high, x);
        sum += x;
        square += double{x} * x;
      }
      lows[channel] = std::min<double>(lows[channel], low);
      highs[channel] = std::max<double>(highs[channel], high);
      sums[channel] += sum;
      squares[channel] += square;
    });
    count += tensor.element_count() / std::ssize(lows);
  }

  bool is_finite() const {
    return std::ranges::all_of(squares, [](double square) { return std::isfinite(square); });
  }
  List means_of(List totals) const {
    for (double& total : totals) total /= static_cast<double>(std::max<int64_t>(count, 1));
    return totals;
  }
  List peaks() const {
    List result(lows.size());
    for (size_t i = 0; i < lows.size(); ++i) result[i] = std::max(-lows[i], highs[i]);
    return result;
  }

  List lows;
  List highs;
  List sums;
  List squares;
  int64_t count = 0;
};

void count_values(const Tensor& tensor, const QuantizedTensor& activation, Histogram& histogram) {
  if (histogram.top() == 0) return;
  for_each_run(tensor, activation.axis, [&](int64_t channel, std::span<const float> values) {
    if (std::ranges::count(activation.wide_channels, channel) > 0) return;
    const double to_bin = Histogram::bins / histogram.top() / activation.factors[channel];
    for (const float x : values) {
      const double bin = std::min<double>(Histogram::bins - 1, std::abs(x) * to_bin);
      histogram.counts[static_cast<size_t>(bin)] += x != 0 ? 1 : 0;
    }
  });
}

/// Behind a ReLU, a channel detects a feature, and samples that lack it say nothing of its range.
/// Only a depthwise layer, whose channels do not mix, gains enough to be worth that risk.
bool is_safe_to_smooth(const QuantizedTensor& activation, const Layers& layers,
                       const Extents& seen) {
  const auto is_depthwise = [&](size_t reader) {
    return describe_layer(*layers.all[reader].node).is_depthwise();
  };
  return std::ranges::min(seen.lows) < 0 || std::ranges::any_of(activation.readers, is_depthwise);
}

const Origin& origin_near(const QuantizedTensor& activation, const Layers& layers) {
  return layers.all[activation.readers.empty() ? activation.partners[0] : activation.readers[0]]
      .node->origin;
}

}  // namespace

void calibrate(const Graph& graph, Layers& layers, const SampleStore& samples,
               const std::vector<size_t>& positions, const CalibrationOptions& options, bool is_fp8,
               const TrialBuilder& trial_builder) {
  std::vector<QuantizedTensor>& activations = layers.activations;
  std::vector<const Value*> values(activations.size());
  std::ranges::transform(activations, values.begin(), &QuantizedTensor::value);
  const Engine probe = trial_builder.build(with_outputs(graph, values), Purpose::truth);
  const auto run_pass = [&](const char* phase, const auto& visit) {
    size_t done = 0;
    for (const size_t position : positions) {
      const Outputs outputs = probe.run(views_of(samples[position]));
      for (size_t i = 0; i < activations.size(); ++i) visit(i, outputs.at(probe.outputs()[i].name));
      trial_builder.progress(phase, ++done, positions.size());
    }
  };

  std::vector<Extents> extents;
  extents.reserve(activations.size());
  for (const QuantizedTensor& activation : activations) extents.emplace_back(activation.channels());
  run_pass("measuring ranges", [&](size_t i, const Tensor& tensor) {
    extents[i].add(tensor, activations[i].axis);
    if (extents[i].is_finite()) return;
    fail("{}: the calibration samples make its input infinite or NaN",
         origin_near(activations[i], layers));
  });

  std::vector<Histogram> histograms(activations.size());
  for (size_t i = 0; i < activations.size(); ++i) {
    trial_builder.progress("smoothing", i, activations.size());
    Extents& seen = extents[i];
    QuantizedTensor& activation = activations[i];
    activation.means = PerChannel(seen.means_of(seen.sums));
    activation.range = std::ranges::max(seen.peaks());
    if (options.smoothing && !is_fp8 && activation.range > 0 &&
        is_safe_to_smooth(activation, layers, seen)) {
      smooth(activation, layers,
             {seen.peaks(), seen.means_of(seen.squares), std::ranges::min(seen.lows)});
    }
    for (const int64_t channel : activation.wide_channels) {
      activation.wide_range = activation.range;
      seen.lows[channel] = seen.highs[channel] = 0;
    }
    const auto is_linear = [&](size_t reader) { return !layers.all[reader].node->as<Conv>(); };
    if (std::ranges::any_of(activation.readers, is_linear))
      histograms[i].clipping_cost = linear_clipping_cost;
    histograms[i].low = (PerChannel(seen.lows) / activation.factors).least();
    histograms[i].high = (PerChannel(seen.highs) / activation.factors).most();
  }

  // FP8 keeps its digits over most of its range, so clipping would gain nothing.
  const RangeMethod method = is_fp8 ? RangeMethod::minmax : parse_range_method(options.method);
  if (method != RangeMethod::minmax) {
    run_pass("counting values", [&](size_t i, const Tensor& tensor) {
      count_values(tensor, activations[i], histograms[i]);
    });
  }
  for (size_t i = 0; i < activations.size(); ++i) {
    QuantizedTensor& activation = activations[i];
    const Histogram& seen = histograms[i];
    activation.range =
        clipping_threshold(seen, method, options.percentile, activation.needs_zero_at_zero);
    activation.encoding =
        encoding_for(std::max(seen.low, -activation.range), std::min(seen.high, activation.range),
                     is_fp8, activation.needs_zero_at_zero);
  }
}

}  // namespace ingot::quant
