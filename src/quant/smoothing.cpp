// A channel's factor is peak^alpha / weight^beta. A model of the rounding noise picks the powers.
#include "quant/smoothing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan/lower/fusion.h"
#include "plan/steps/conv.h"

namespace ingot::quant {
namespace {

using List = std::vector<double>;

// A GPU pads a GEMM's channels to this many anyway.
constexpr size_t wide_channel_count = 8;

/// A channel that the samples left almost silent may not stay so.
List floored(List values) {
  constexpr double widest_spread = 32;
  const double floor = std::max(std::ranges::max(values) / widest_spread, 1e-30);
  for (double& value : values) value = std::max(value, floor);
  return values;
}

class NoiseModel {
 public:
  NoiseModel(const QuantizedTensor& activation, const Layers& layers, const Ints& wide_channels)
      : masks_(activation.channels(), 1),
        energies_(activation.channels()),
        tops_(activation.channels()) {
    for (const int64_t channel : wide_channels) masks_[channel] = 0;
    for (const size_t reader : activation.readers) {
      const ConvDesc& desc = works_.emplace_back(describe_layer(*layers.all[reader].node));
      const auto* weights = desc.weights->constant.value().data<float>();
      for_each_weight(desc, [&](int64_t /*filter*/, int64_t channel, int64_t index) {
        const double weight = weights[index] * masks_[channel];
        energies_[channel] += weight * weight;
        tops_[channel] = std::max(tops_[channel], std::abs(weight));
      });
    }
  }

  const List& weight_peaks() const { return tops_; }
  bool has_depthwise_reader() const { return std::ranges::any_of(works_, &ConvDesc::is_depthwise); }

  /// The energy of the readers' results, if the channels were independent.
  double signal(const List& mean_squares) const {
    return std::inner_product(energies_.begin(), energies_.end(), mean_squares.begin(), 0.0);
  }

  /// The squared error of the readers' results.
  double noise(const List& factors, const List& peaks, const List& mean_squares) const {
    double reach = 0;
    double energy = 0;
    for (size_t channel = 0; channel < factors.size(); ++channel) {
      reach = std::max(reach, peaks[channel] / factors[channel]);
      energy += energies_[channel] * factors[channel] * factors[channel];
    }
    constexpr double activation_levels =
        192;  // Between those of signed and unsigned quantised values.
    double sum = std::pow(reach / activation_levels, 2) * energy;
    List powers(factors.size());
    for (size_t channel = 0; channel < factors.size(); ++channel) {
      powers[channel] = mean_squares[channel] / (factors[channel] * factors[channel]);
    }
    for (const ConvDesc& desc : works_) {
      const auto* weights = desc.weights->constant.value().data<float>();
      List tops(desc.filters);
      List inputs(desc.filters);
      for_each_weight(desc, [&](int64_t filter, int64_t channel, int64_t index) {
        const double weight = weights[index] * masks_[channel] * factors[channel];
        tops[filter] = std::max(tops[filter], std::abs(weight));
        inputs[filter] += powers[channel];
      });
      for (size_t filter = 0; filter < tops.size(); ++filter) {
        sum += std::pow(tops[filter] / 127, 2) * inputs[filter];
      }
    }
    // Rounding to steps of 1 has this variance.
    return sum / 12;
  }

 private:
  std::vector<ConvDesc> works_;
  /// 0 for a wide channel, and otherwise 1.
  List masks_;
  List energies_;
  List tops_;
};

List factors_for(const List& peaks, double alpha, const List& weights, double beta) {
  List factors(peaks.size());
  for (size_t i = 0; i < peaks.size(); ++i) {
    factors[i] = std::pow(peaks[i], alpha) / std::pow(weights[i], beta);
  }
  // No channel needs a wider range than the widest has.
  double reach = 0;
  for (size_t i = 0; i < peaks.size(); ++i) reach = std::max(reach, peaks[i] / factors[i]);
  const double scale = reach / std::ranges::max(peaks);
  for (double& factor : factors) factor = static_cast<float>(std::min(factor * scale, 1.0));
  return factors;
}

double quantile(List values, double share) {
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

/// Other inputs fill other channels, so the samples can only tell which ones are outliers. This is
/// the share of the channels that are all given one range.
double ordinary_share(const ChannelStatistics& seen, const NoiseModel& model) {
  // Its channels do not mix, so each one's own range is worth the risk.
  if (model.has_depthwise_reader()) return 0;
  // As behind a GELU, where a channel detects a feature that the samples may lack.
  const bool is_one_sided = -seen.lowest < quantile(seen.peaks, 0.9) / 4;
  return is_one_sided ? 0.99 : 0.75;
}

List expected_peaks(const List& peaks, double ordinary_share) {
  const double ordinary = quantile(peaks, ordinary_share);
  List expected = floored(peaks);
  for (double& peak : expected) peak = std::max(peak, ordinary);
  return expected;
}

struct Smoothing {
  List factors;
  double noise;
};

Smoothing best_smoothing(const NoiseModel& model, const List& peaks, const List& mean_squares) {
  const List weights = floored(model.weight_peaks());
  Smoothing best{List(peaks.size(), 1)};
  // A small gain is not worth the risk that other samples fill the channels differently.
  best.noise = 0.8 * model.noise(best.factors, peaks, mean_squares);
  for (const auto& [alpha, beta] : {std::pair(0.5, 0.0), {0.5, 0.5}, {0.75, 0.25}}) {
    List factors = factors_for(peaks, alpha, weights, beta);
    if (const double noise = model.noise(factors, peaks, mean_squares); noise < best.noise) {
      best = {std::move(factors), noise};
    }
  }
  return best;
}

/// Smoothing cannot help a channel whose values and weights are both large.
Ints worst_channels(const List& peaks, const List& weight_peaks) {
  Ints channels = first_integers(peaks.size());
  std::ranges::stable_sort(channels, std::greater(),
                           [&](int64_t channel) { return peaks[channel] * weight_peaks[channel]; });
  channels.resize(wide_channel_count);
  std::ranges::sort(channels);
  return channels;
}

}  // namespace

void smooth(QuantizedTensor& activation, const Layers& layers, const ChannelStatistics& seen) {
  const auto& [peaks, mean_squares, lowest] = seen;
  if (activation.readers.empty()) {
    activation.factors = PerChannel(factors_for(floored(peaks), 0.5, floored(peaks), 0));
    return;
  }
  const auto is_conv = [&](size_t reader) {
    return layers.all[reader].node->as<Conv>() != nullptr;
  };
  const NoiseModel model(activation, layers, {});
  const double share = ordinary_share(seen, model);
  const Smoothing plain = best_smoothing(model, expected_peaks(peaks, share), mean_squares);
  activation.factors = PerChannel(plain.factors);
  if (std::ranges::any_of(activation.readers, is_conv) || peaks.size() < 8 * wide_channel_count) {
    return;
  }
  const Ints wide = worst_channels(peaks, model.weight_peaks());
  List other_peaks = peaks;
  List other_squares = mean_squares;
  for (const int64_t channel : wide) other_peaks[channel] = other_squares[channel] = 0;
  if (std::ranges::max(other_peaks) == 0) return;
  const NoiseModel rest(activation, layers, wide);
  const Smoothing without = best_smoothing(rest, expected_peaks(other_peaks, share), other_squares);
  // They cost three steps, so they must spare the readers a relative error of this much.
  constexpr double least_gain = 0.03;
  if (plain.noise - without.noise <= least_gain * least_gain * rest.signal(other_squares)) return;
  activation.factors = PerChannel(without.factors);
  activation.wide_channels = wide;
}

}  // namespace ingot::quant
