#include "quant/body_quantizer.h"

#include <list>

#include "ops/control/control.h"
#include "quant/body_samples.h"
#include "quant/calibration.h"
#include "quant/weight_rounding.h"

namespace ingot::quant {

Layers BodyQuantizer::layers_of(const Graph& body) const {
  Layers layers(body, backend, code_type);
  add_merged_names(layers, body, siblings);
  return layers;
}

std::vector<std::string> BodyQuantizer::layer_names(const Graph& graph) const {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) {
    std::ranges::move(layer_names(node), std::back_inserter(names));
  }
  return names;
}

std::vector<std::string> BodyQuantizer::layer_names(const Node& call) const {
  std::vector<std::string> names;
  for (const Graph* body : bodies_of(call)) {
    names = joined(joined(names, layers_of(*body).names()), layer_names(*body));
  }
  return names;
}

std::vector<BodyLayer> BodyQuantizer::quantize(const Graph& graph, const SampleStore& samples,
                                               const TrialBuilder& trial_builder) const {
  // One call's arguments may come from another, which must still be in FP32 then.
  std::list<std::pair<const Node*, std::deque<SampleStore>>> calls;
  for (const Node& node : graph.nodes()) {
    if (layer_names(node).empty()) continue;
    calls.emplace_back(&node, samples_of_bodies(graph, node, samples, trial_builder));
  }
  std::vector<BodyLayer> entries;
  for (const auto& [call, stores] : calls) {
    for (size_t i = 0; i < stores.size(); ++i) {
      Graph& body = *bodies_of(*call)[i];
      entries = joined(entries, quantize_body(body, stores[i], for_bodies(trial_builder)));
    }
  }
  return entries;
}

std::vector<BodyLayer> BodyQuantizer::quantize_body(Graph& body, const SampleStore& samples,
                                                    const TrialBuilder& trial_builder) const {
  Layers layers = layers_of(body);
  if (samples.size() > 0 && !layers.all.empty()) {
    calibrate(body, layers, samples, samples.positions(), options.calibration,
              is_floating(code_type), trial_builder);
    round_weights(body, layers, samples, samples.positions(), options.calibration, trial_builder);
  }
  Pins pins = find_pins(layers, options.layer_precisions);
  pin_layers_without_range(layers, pins,
                           samples.size() > 0 ? "its input is 0 in all calibration samples"
                                              : "no calibration sample reaches it");
  Recipe recipe;
  std::vector<BodyLayer> entries;
  for (size_t i = 0; i < pins.size(); ++i) {
    recipe.push_back(rung_of(pins[i].value_or(true)));
    entries.push_back({layers.all[i].names[0], recipe.back() == Rung::eight_bits});
  }
  entries = joined(entries, quantize(body, samples, trial_builder));
  body = quantized_graph(body, layers, recipe);
  return entries;
}

}  // namespace ingot::quant
