// Measures how the channels of layers' inputs move together, which GPTQ's rounding needs.
#pragma once

#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

/// Neighbouring positions along the last axis of a value.
struct ChannelRange {
  const Value* value;
  int64_t first;
  int64_t count;
};

/// Gets the number of a range, and the FP32 sum of x times x transposed over all its rows x.
using MomentVisitor = std::function<void(size_t range, const Tensor& moments)>;

/// Passes over the samples at `positions` as often as memory demands.
void measure_moments(const Graph& graph, std::span<const ChannelRange> ranges,
                     const SampleStore& samples, const std::vector<size_t>& positions,
                     const TrialBuilder& trial_builder, const MomentVisitor& visit);

}  // namespace ingot::quant
