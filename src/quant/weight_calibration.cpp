#include "quant/weight_calibration.h"

#include <algorithm>
#include <cmath>

#include "ops/control/control.h"
#include "quant/block_rounding.h"
#include "quant/graph_copy.h"
#include "rewrite/weight_magnitude.h"

namespace ingot::quant {
namespace {

std::vector<const Value*> inputs_of_layers(const Graph& graph) {
  std::vector<const Value*> inputs;
  for (const Node& node : graph.nodes()) {
    if (is_quantizable_layer(node) && std::ranges::count(inputs, node.inputs[0]) == 0) {
      inputs.push_back(node.inputs[0]);
    }
    if (node.as<Control>() == nullptr) continue;
    for (const Graph* body : bodies_of(node)) {
      if (std::ranges::none_of(body->nodes(), is_quantizable_layer)) continue;
      log(LogLevel::warning, "the layers inside {} are rounded without the samples", node.origin);
      break;
    }
  }
  return inputs;
}

int64_t depth_of(const Value* input) {
  const auto layer = std::ranges::find_if(
      input->consumers, [](const Node* node) { return is_quantizable_layer(*node); });
  return (*layer)->inputs[1]->shape[0].value();
}

/// As many from the start as a pass over the samples has memory for.
std::span<const Value* const> first_group(std::span<const Value* const> values) {
  constexpr int64_t most_elements = int64_t{32} << 20;
  size_t count = 0;
  for (int64_t elements = 0; count < values.size() && elements < most_elements; ++count) {
    elements += depth_of(values[count]) * depth_of(values[count]);
  }
  return values.first(count);
}

}  // namespace

Engine WeightCalibration::probe_for(std::span<const Value* const> values) const {
  const std::string prefix = unused_prefix(graph_);
  GraphCopy copy = copy_of(graph_);
  NodeBuilder build(copy.graph, nullptr, {"calibration", "MatMul"});
  for (const Value* value : values) {
    const Dim row_count = product(axes_of(value->shape, 0, value->rank() - 1));
    const Expr rows = Expr(build, copy[value]).widened().reshaped({row_count, depth_of(value)});
    copy.graph.add_output(text("{}{}", prefix, value->id),
                          matmul(rows.with_last_axes_swapped(), rows));
  }
  return trial_builder_.build(std::move(copy.graph), Purpose::truth);
}

std::vector<Tensor> WeightCalibration::moments_of(std::span<const Value* const> values) const {
  const Engine probe = probe_for(values);
  std::vector<Tensor> sums;
  for (const Value* value : values) {
    sums.push_back(filled_tensor(DataType::float32, {depth_of(value), depth_of(value)}, 0));
  }
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    trial_builder_.progress("measuring inputs", sample, samples_.size());
    const Outputs outputs = probe.run(views_of(samples_[sample]));
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto* part = outputs.at(probe.outputs()[i].name).data<float>();
      auto* sum = sums[i].data<float>();
      std::transform(part, part + sums[i].element_count(), sum, sum, std::plus());
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    if (std::isfinite(largest_magnitude(sums[i]))) continue;
    fail("{}: the calibration samples make its input infinite or NaN",
         values[i]->consumers.front()->origin);
  }
  return sums;
}

RoundedLayers WeightCalibration::round(int64_t bits) const {
  RoundedLayers rounded;
  const std::vector<const Value*> inputs = inputs_of_layers(graph_);
  for (std::span rest(inputs); !rest.empty();) {
    const std::span<const Value* const> group = first_group(rest);
    const std::vector<Tensor> moments = moments_of(group);
    for (size_t i = 0; i < group.size(); ++i) {
      trial_builder_.progress("rounding weights", inputs.size() - rest.size() + i, inputs.size());
      const ErrorFeedback feedback(moments[i]);
      for (const Node* layer : group[i]->consumers) {
        if (!is_quantizable_layer(*layer)) continue;
        const Tensor& weights = layer->inputs[1]->constant.value();
        if (std::isinf(largest_magnitude(weights))) continue;
        rounded[layer] = round_in_blocks(weights, block_format(weights, bits), &feedback);
      }
    }
    rest = rest.subspan(group.size());
  }
  return rounded;
}

}  // namespace ingot::quant
