// Quantises the layers inside If and Loop. Each body is calibrated like a model of its own.
#pragma once

#include "ingot/build.h"
#include "quant/pins.h"
#include "quant/report.h"
#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

struct BodyQuantizer {
  /// Of the layers that could run in 8 bits, in all graphs below this one.
  std::vector<std::string> layer_names(const Graph& graph) const;
  /// Changes those graphs in place, so all else that runs `graph` in FP32 must come first.
  std::vector<BodyLayer> quantize(const Graph& graph, const SampleStore& samples,
                                  const TrialBuilder& trial_builder) const;

  const BuildOptions& options;
  const Siblings& siblings;
  const Backend& backend;
  DataType code_type;

 private:
  Layers layers_of(const Graph& body) const;
  std::vector<std::string> layer_names(const Node& call) const;
  std::vector<BodyLayer> quantize_body(Graph& body, const SampleStore& samples,
                                       const TrialBuilder& trial_builder) const;
};

}  // namespace ingot::quant
