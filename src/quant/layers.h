// The layers that could run in 8 bits, and the tensors that would then be stored as quantised
// values.
#pragma once

#include "plan/backend.h"
#include "plan/lower/quantized/encoding.h"
#include "plan/steps/conv.h"
#include "quant/recipe.h"

namespace ingot::quant {

/// A tensor that is encoded when the layers around it run in 8 bits.
struct QuantizedTensor {
  int64_t channels() const { return value->shape[axis].value(); }
  /// What the readers' 8-bit weights are multiplied by: `factors`, but 0 for the wide channels.
  PerChannel weight_factors() const;

  const Value* value;
  /// The axis of its channels.
  size_t axis;
  /// The layers that read it. It has none if it is only a residual.
  std::vector<size_t> readers;
  /// For a residual: the layer that makes it, and the one whose result it is added to.
  std::vector<size_t> partners;
  /// Whether a reader pads it with the code 0.
  bool needs_zero_at_zero = false;

  // What calibration finds. The code c of a channel stands for (c - zero point) * scale * factor.

  /// Without the factors, which the readers' weights take over.
  Encoding encoding;
  PerChannel factors = 1;
  PerChannel means = 0;
  /// The largest magnitude that is kept.
  double range = 0;
  /// Outliers, which the readers multiply apart, in high precision. `range` leaves them out.
  Ints wide_channels;
  /// With them, if there are any.
  double wide_range = 0;
};

struct Layer {
  const Node* node;
  size_t activation;
  /// Its own name in the model, and those of the layers that were merged into it.
  std::vector<std::string> names;
  /// See `Backend::prefers_bounded_pairs`.
  bool bounds_pairs = false;

  // What encoding its weights gives.

  Encoding encoding;
  Tensor quantized;
  std::vector<double> bias_corrections;
  /// For `Rung::eight_bit_weights`: the constant inputs of its BlockQuantizedMatMul.
  std::vector<Tensor> blocks;
};

struct Layers {
  /// Finds those that the back end has kernels of the type `quantised values` for.
  Layers(const Graph& graph, const Backend& backend, DataType quantized);

  /// Of all layers, and of those that were merged into them.
  std::vector<std::string> names() const;

  std::vector<Layer> all;
  std::vector<QuantizedTensor> activations;
};

/// Calls `visit(filter, channel, index)` for each of a layer's weights.
template <class Visit>
void for_each_weight(const ConvDesc& desc, const Visit& visit) {
  const int64_t taps = desc.taps();
  const int64_t group_channels = desc.group_channels();
  if (desc.filter_stride == 1 && desc.groups == 1) {
    for (int64_t channel = 0, index = 0; channel < desc.channels; ++channel) {
      for (int64_t filter = 0; filter < desc.filters; ++filter) visit(filter, channel, index++);
    }
    return;
  }
  for (int64_t filter = 0, index = 0; filter < desc.filters; ++filter) {
    const int64_t first = filter / desc.group_filters() * group_channels;
    for (int64_t channel = first; channel < first + group_channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) visit(filter, channel, index++);
    }
  }
}

/// The graph with Q and DQ nodes around the recipe's 8-bit layers, and narrower weights for those
/// on middle rungs.
Graph quantized_graph(const Graph& graph, const Layers& layers, const Recipe& recipe);
/// What a conversion's name adds to that of the layer that it serves.
constexpr std::string_view conversion_suffix = "/quantize";

}  // namespace ingot::quant
