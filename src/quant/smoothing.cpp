// A channel's factor is peak^alpha / weight^beta. A model of the rounding noise picks the powers.
#include "quant/smoothing.h"

#include <algorithm>
#include <cmath>

#include "plan/lower/fusion.h"
#include "plan/steps/conv.h"

namespace ingot::quant {
namespace {

using List = std::vector<double>;

/// A channel that the samples left almost silent may not stay so.
List floored(List values) {
  constexpr double widest_spread = 32;
  const double floor = std::max(std::ranges::max(values) / widest_spread, 1e-30);
  for (double& value : values) value = std::max(value, floor);
  return values;
}

class NoiseModel {
 public:
  NoiseModel(const QuantizedTensor& activation, const Layers& layers)
      : energies_(activation.channels()), tops_(activation.channels()) {
    for (const size_t reader : activation.readers) {
      const ConvDesc& desc = works_.emplace_back(describe_layer(*layers.all[reader].node));
      const auto* weights = desc.weights->constant.value().data<float>();
      for_each_weight(desc, [&](int64_t /*filter*/, int64_t channel, int64_t index) {
        energies_[channel] += double{weights[index]} * weights[index];
        tops_[channel] = std::max<double>(tops_[channel], std::abs(weights[index]));
      });
    }
  }

  const List& weight_peaks() const { return tops_; }

  /// The squared error of the readers' results, up to a constant.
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
        tops[filter] = std::max(tops[filter], std::abs(weights[index] * factors[channel]));
        inputs[filter] += powers[channel];
      });
      for (size_t filter = 0; filter < tops.size(); ++filter) {
        sum += std::pow(tops[filter] / 127, 2) * inputs[filter];
      }
    }
    return sum;
  }

 private:
  std::vector<ConvDesc> works_;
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

}  // namespace

PerChannel smoothing_factors(const QuantizedTensor& activation, const Layers& layers,
                             const List& peaks, const List& mean_squares) {
  const List safe_peaks = floored(peaks);
  if (activation.readers.empty()) return PerChannel(factors_for(safe_peaks, 0.5, safe_peaks, 0));
  const NoiseModel model(activation, layers);
  const List weights = floored(model.weight_peaks());
  List best(peaks.size(), 1);
  // A small gain is not worth the risk that other samples fill the channels differently.
  double least_noise = 0.8 * model.noise(best, safe_peaks, mean_squares);
  for (const auto& [alpha, beta] : {std::pair(0.5, 0.0), {0.5, 0.5}, {0.75, 0.25}}) {
    List factors = factors_for(safe_peaks, alpha, weights, beta);
    if (const double noise = model.noise(factors, safe_peaks, mean_squares); noise < least_noise) {
      least_noise = noise;
      best = std::move(factors);
    }
  }
  return PerChannel(std::move(best));
}

}  // namespace ingot::quant
