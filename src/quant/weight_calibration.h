// Uses samples to round the weights of the option `weights`, so that their errors cancel.
#pragma once

#include "ingot/build.h"
#include "quant/samples.h"
#include "quant/trial_builder.h"
#include "quant/weight_only.h"

namespace ingot::quant {

class WeightCalibration {
 public:
  /// Reads and checks all samples.
  WeightCalibration(const ImportedModel& model, const BuildOptions& options,
                    TrialBuilder trial_builder);

  /// Stands for the samples.
  std::string key() const { return std::to_string(samples_.checksum()); }
  /// Of the main graph's linear layers.
  RoundedLayers round(int64_t bits) const;

 private:
  /// For each value, the sum of x times x transposed over its rows in all samples.
  std::vector<Tensor> moments_of(std::span<const Value* const> values) const;
  Engine probe_for(std::span<const Value* const> values) const;

  const Graph& graph_;
  TrialBuilder trial_builder_;
  SampleStore samples_;
};

}  // namespace ingot::quant
