#include "quant/weight_calibration.h"

#include <algorithm>
#include <cmath>

#include "quant/block_rounding.h"
#include "quant/body_samples.h"
#include "quant/input_moments.h"
#include "rewrite/weight_magnitude.h"

namespace ingot::quant {
namespace {

constexpr double damping = 0.01;

std::vector<const Value*> inputs_of_layers(const Graph& graph) {
  std::vector<const Value*> inputs;
  for (const Node& node : graph.nodes()) {
    if (is_quantizable_layer(node) && std::ranges::count(inputs, node.inputs[0]) == 0) {
      inputs.push_back(node.inputs[0]);
    }
  }
  return inputs;
}

int64_t depth_of(const Value* input) {
  const auto layer = std::ranges::find_if(
      input->consumers, [](const Node* node) { return is_quantizable_layer(*node); });
  return (*layer)->inputs[1]->shape[0].value();
}

void round_own_layers(const Graph& graph, int64_t bits, const SampleStore& samples,
                      const TrialBuilder& trial_builder, RoundedLayers& rounded) {
  std::vector<ChannelRange> ranges;
  for (const Value* input : inputs_of_layers(graph)) {
    ranges.push_back({input, 0, depth_of(input)});
  }
  const auto round = [&](size_t i, const Tensor& moments) {
    const ErrorFeedback feedback(moments, damping);
    for (const Node* layer : ranges[i].value->consumers) {
      if (!is_quantizable_layer(*layer)) continue;
      const Tensor& weights = layer->inputs[1]->constant.value();
      if (std::isinf(largest_magnitude(weights))) continue;
      rounded[layer] = round_in_blocks(weights, block_format(weights, bits), &feedback);
    }
  };
  measure_moments(graph, ranges, samples, samples.positions(), trial_builder, round);
}

}  // namespace

RoundedLayers round_on_samples(Graph& graph, int64_t bits, const SampleStore& samples,
                               const TrialBuilder& trial_builder) {
  RoundedLayers rounded;
  for_each_reached_graph(
      graph, samples, trial_builder,
      [&](const Graph& part, const SampleStore& own, const TrialBuilder& builder) {
        round_own_layers(part, bits, own, builder, rounded);
      });
  return rounded;
}

}  // namespace ingot::quant
