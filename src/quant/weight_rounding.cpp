#include "quant/weight_rounding.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/thread_pool.h"
#include "plan/lower/fusion.h"
#include "quant/error_feedback.h"
#include "quant/input_moments.h"

namespace ingot::quant {
namespace {

// Errors are carried within blocks of channels, as the time grows with the cube of their length.
constexpr int64_t most_block_channels = 1024;
// Stronger than for 4 bits: errors moved into quiet channels grow when later inputs fill those.
constexpr double damping = 0.3;
constexpr int64_t strip = ErrorFeedback::strip;

/// Convolutions gain next to nothing, because their error comes from the activations.
bool takes_feedback(const Layer& layer) {
  return layer.encoding.type == DataType::int8 && !layer.node->as<Conv>();
}

/// The moments of the channels as the 8-bit layers see them.
Tensor smoothed(const Tensor& moments, const PerChannel& weight_factors,
                const ChannelRange& range) {
  Tensor result = moments.clone();
  auto* element = result.data<float>();
  for (int64_t row = range.first; row < range.first + range.count; ++row) {
    for (int64_t column = range.first; column < range.first + range.count; ++column, ++element) {
      const double factor = weight_factors[row] * weight_factors[column];
      *element = factor == 0 ? 0 : static_cast<float>(*element / factor);
    }
  }
  return result;
}

void round_strip(Layer& layer, const PerChannel& weight_factors, const ChannelRange& range,
                 const ErrorFeedback& feedback, int64_t first_filter) {
  constexpr int64_t rows_at_once = 32;
  constexpr float largest_code = 127;
  const int64_t filters = layer.quantized.shape()[1];
  const int64_t width = std::min(strip, filters - first_filter);
  const int64_t start = range.first * filters + first_filter;
  const float* weights = layer.node->inputs[1]->constant.value().data<float>() + start;
  int8_t* codes = layer.quantized.data<int8_t>() + start;

  // In units of each filter's scale. Feedback moves them, but errors count from the originals.
  std::vector<float> moved(range.count * strip);
  for (int64_t k = 0; k < range.count; ++k) {
    for (int64_t i = 0; i < width; ++i) {
      const double factor =
          weight_factors[range.first + k] / layer.encoding.scales[first_filter + i];
      moved[k * strip + i] = static_cast<float>(weights[k * filters + i] * factor);
    }
  }
  std::vector<float> errors = moved;
  for (int64_t begin = 0; begin < range.count; begin += rows_at_once) {
    const int64_t end = std::min(begin + rows_at_once, range.count);
    feedback.carry(errors.data(), 0, moved.data(), begin, end);
    for (int64_t k = begin; k < end; ++k) {
      feedback.carry(errors.data(), begin, moved.data(), k, k + 1);
      for (int64_t i = 0; i < width; ++i) {
        const float code = std::clamp(std::rint(moved[k * strip + i]), -largest_code, largest_code);
        codes[k * filters + i] = static_cast<int8_t>(code);
        errors[k * strip + i] -= code;
      }
    }
  }
}

/// Chooses the scales, and rounds each weight to the nearest code.
void encode_weights(Layer& layer, const QuantizedTensor& activation) {
  const ConvDesc desc = describe_layer(*layer.node);
  const PerChannel factors = activation.weight_factors();
  const Tensor& source = desc.weights->constant.value();
  const auto* weights = source.data<float>();
  const DataType type =
      is_floating(activation.encoding.type) ? activation.encoding.type : DataType::int8;

  std::vector<double> scales(desc.filters);
  for_each_weight(desc, [&](int64_t filter, int64_t channel, int64_t index) {
    if (!std::isfinite(weights[index])) fail("{}: its weights are not finite", layer.node->origin);
    const double weight = weights[index] * factors[channel];
    scales[filter] = std::max(scales[filter], std::abs(weight));
    if (!layer.bounds_pairs || type != DataType::int8 || channel % 2 == 0) return;
    const double neighbour = weights[index - desc.channel_stride] * factors[channel - 1];
    scales[filter] = std::max(scales[filter], std::abs(weight + neighbour));
  });
  constexpr double least_scale = 1e-20;
  for (double& scale : scales) {
    scale = static_cast<float>(std::max(scale / highest_of(type), least_scale));
  }

  Tensor scaled(DataType::float32, source.shape());
  auto* quotients = scaled.data<float>();
  for_each_weight(desc, [&](int64_t filter, int64_t channel, int64_t index) {
    const double quotient = weights[index] * factors[channel] / scales[filter];
    quotients[index] = static_cast<float>(type == DataType::int8 ? std::rint(quotient) : quotient);
  });
  layer.quantized = converted(scaled, type);

  layer.bias_corrections.assign(desc.filters, 0);
  layer.encoding = {type, DataType::float32, PerChannel(scales), 0,
                    layer.node->as<Conv>() ? 0U : 1U};
}

void round_with_feedback(const Graph& graph, Layers& layers, const SampleStore& samples,
                         const std::vector<size_t>& positions, const TrialBuilder& trial_builder) {
  const auto can_gain = [&](size_t reader) { return takes_feedback(layers.all[reader]); };
  std::vector<ChannelRange> ranges;
  std::vector<const QuantizedTensor*> owners;
  for (const QuantizedTensor& activation : layers.activations) {
    if (std::ranges::none_of(activation.readers, can_gain)) continue;
    const int64_t channels = activation.channels();
    const int64_t block = ceil_div(channels, ceil_div(channels, most_block_channels));
    for (int64_t first = 0; first < channels; first += block) {
      ranges.push_back({activation.value, first, std::min(block, channels - first)});
      owners.push_back(&activation);
    }
  }
  const auto round = [&](size_t i, const Tensor& moments) {
    const PerChannel factors = owners[i]->weight_factors();
    const ErrorFeedback feedback(smoothed(moments, factors, ranges[i]), damping);
    for (const size_t reader : owners[i]->readers | std::views::filter(can_gain)) {
      Layer& layer = layers.all[reader];
      const int64_t strips = ceil_div(layer.quantized.shape()[1], strip);
      ThreadScope::pool().for_each(strips, [&](int64_t number, int /*worker*/) {
        round_strip(layer, factors, ranges[i], feedback, number * strip);
      });
    }
  };
  measure_moments(graph, ranges, samples, positions, trial_builder, round);
}

/// Finds the bias that cancels the mean error of the rounded weights.
void correct_bias(Layer& layer, const QuantizedTensor& activation) {
  const ConvDesc desc = describe_layer(*layer.node);
  const PerChannel factors = activation.weight_factors();
  const auto* weights = desc.weights->constant.value().data<float>();
  const Tensor codes = converted(layer.quantized, DataType::float32);
  for_each_weight(desc, [&](int64_t filter, int64_t channel, int64_t index) {
    if (factors[channel] == 0) return;
    const double rounded =
        codes.data<float>()[index] * layer.encoding.scales[filter] / factors[channel];
    layer.bias_corrections[filter] += (weights[index] - rounded) * activation.means[channel];
  });
}

}  // namespace

void round_weights(const Graph& graph, Layers& layers, const SampleStore& samples,
                   const std::vector<size_t>& positions, const CalibrationOptions& options,
                   const TrialBuilder& trial_builder) {
  const auto for_each_layer = [&](const char* phase, const auto& action) {
    for (size_t i = 0; i < layers.all.size(); ++i) {
      trial_builder.progress(phase, i, layers.all.size());
      const QuantizedTensor& activation = layers.activations[layers.all[i].activation];
      if (activation.range > 0) action(layers.all[i], activation);
    }
  };
  for_each_layer("encoding weights", encode_weights);
  if (positions.empty()) return;
  round_with_feedback(graph, layers, samples, positions, trial_builder);
  if (options.bias_correction) for_each_layer("correcting biases", correct_bias);
}

}  // namespace ingot::quant
