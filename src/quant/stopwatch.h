// Times the precision search's trial engines.
#pragma once

#include "quant/layers.h"
#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

/// The sample, repeated or cut along the axes for which the user has named a typical size.
Sample at_typical_sizes(const Sample& sample, const std::vector<TensorInfo>& inputs);

/// Times whole engines on one sample. Results go through the timing cache, so that a
/// search that is repeated decides alike.
class Stopwatch {
 public:
  /// `baseline` is what `latency_ratio` compares with.
  Stopwatch(const Graph& graph, const Layers& layers, Recipe baseline, Sample sample,
            const TrialBuilder& trial_builder);

  double baseline_milliseconds();
  double latency_ratio(const Recipe& recipe);
  /// The time of each layer's step, and of the conversions that only it needs.
  std::vector<double> layer_milliseconds(const Recipe& recipe);
  bool has_met_noise() const { return has_met_noise_; }

 private:
  using Numbers = std::vector<double>;

  Numbers recalled(std::string_view what, const Recipe& recipe, size_t count,
                   const std::function<Numbers(bool& is_settled)>& measure);
  Context prepared(const Recipe& recipe);
  Context& baseline();

  const Graph& graph_;
  const Layers& layers_;
  Recipe baseline_recipe_;
  Sample sample_;
  TrialBuilder trial_builder_;
  std::optional<Context> baseline_;
  bool has_met_noise_ = false;
};

}  // namespace ingot::quant
