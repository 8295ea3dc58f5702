// Moves the outliers of activations into the weights, as SmoothQuant does.
#pragma once

#include "quant/layers.h"

namespace ingot::quant {

/// Factors of at most 1, by which a site's channels are divided and its readers' weights
/// multiplied. `peaks` and `mean_squares` are those of each channel.
PerChannel smoothing_factors(const QuantizedTensor& activation, const Layers& layers,
                             const std::vector<double>& peaks,
                             const std::vector<double>& mean_squares);

}  // namespace ingot::quant
