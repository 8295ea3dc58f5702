// Gives the layers of an 8-bit engine their weights, once their inputs have been calibrated.
#pragma once

#include "quant/layers.h"
#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

/// With samples at `positions`, linear layers' INT8 weights are rounded by GPTQ's method, so that
/// their errors cancel, and biases make up for the mean error that is left.
void round_weights(const Graph& graph, Layers& layers, const SampleStore& samples,
                   const std::vector<size_t>& positions, const CalibrationOptions& options,
                   const TrialBuilder& trial_builder);

}  // namespace ingot::quant
