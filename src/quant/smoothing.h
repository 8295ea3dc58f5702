// Treats an activation's outlier channels, so that the others keep their digits.
#pragma once

#include "quant/layers.h"

namespace ingot::quant {

struct ChannelStatistics {
  std::vector<double> peaks;
  std::vector<double> mean_squares;
  /// Of all channels, and at most 0.
  double lowest;
};

/// Sets the activation's `factors`, which move range from its channels into its readers' weights,
/// and its `wide_channels`.
void smooth(QuantizedTensor& activation, const Layers& layers, const ChannelStatistics& seen);

}  // namespace ingot::quant
