// Uses samples to round the weights of the option `weights`, so that their errors cancel.
#pragma once

#include "quant/samples.h"
#include "quant/trial_builder.h"
#include "quant/weight_only.h"

namespace ingot::quant {

class WeightCalibration {
 public:
  WeightCalibration(const Graph& graph, const SampleStore& samples,
                    const TrialBuilder& trial_builder)
      : graph_(graph), samples_(samples), trial_builder_(trial_builder) {}

  /// Of the main graph's linear layers.
  RoundedLayers round(int64_t bits) const;

 private:
  /// For each value, the sum of x times x transposed over its rows in all samples.
  std::vector<Tensor> moments_of(std::span<const Value* const> values) const;
  Engine probe_for(std::span<const Value* const> values) const;

  const Graph& graph_;
  const SampleStore& samples_;
  const TrialBuilder& trial_builder_;
};

}  // namespace ingot::quant
