#include "quant/layers.h"

#include <algorithm>

#include "ops/math/elementwise.h"
#include "plan/lower/fusion.h"
#include "plan/lower/quantized/quantized.h"
#include "plan/steps/conv.h"

namespace ingot::quant {
namespace {

bool is_candidate(const Node& node, const std::vector<bool>& is_shape_only) {
  if (!is_weighted_layer(node) || node.output()->type != DataType::float32) return false;
  const Value* bias = node.input(Conv::bias_input);
  return !is_shape_only[node.inputs[0]->id] && !dequantizes(node.inputs[1]->producer) &&
         (bias == nullptr || bias->constant) && sums_fit_in_32_bits(describe_layer(node));
}

}  // namespace

PerChannel QuantizedTensor::weight_factors() const {
  if (wide_channels.empty()) return factors;
  std::vector<double> masks(channels(), 1);
  for (const int64_t channel : wide_channels) masks[channel] = 0;
  return factors * PerChannel(masks);
}

std::vector<std::string> Layers::names() const {
  std::vector<std::string> found;
  for (const Layer& layer : all) std::ranges::copy(layer.names, std::back_inserter(found));
  return found;
}

Layers::Layers(const Graph& graph, const Backend& backend, DataType quantized) {
  const std::vector<bool> is_shape_only = find_shape_only_values(graph);
  std::map<std::pair<int, size_t>, size_t> tensor_numbers;
  std::map<const Node*, size_t> layer_numbers;
  const auto tensor_of = [&](const Value* value, size_t axis) {
    const auto [entry, is_new] =
        tensor_numbers.emplace(std::pair(value->id, axis), activations.size());
    if (is_new) activations.push_back({value, axis});
    return entry->second;
  };
  const auto add_residual = [&](const Node& sum) {
    std::vector<size_t> partners;
    for (const Value* addend : sum.inputs) {
      const auto found = layer_numbers.find(addend->producer);
      if (found == layer_numbers.end() || !addend->producer->as<Conv>()) return;
      if (!addend->has_one_use() || addend->shape != sum.output()->shape) return;
      partners.push_back(found->second);
    }
    // The later layer takes the sum as its epilogue, and reads the earlier one's result.
    std::ranges::sort(partners);
    activations[tensor_of(all[partners[0]].node->output(), 1)].partners = partners;
  };

  for (const Node& node : graph.nodes()) {
    if (applies(&node, ScalarOp::add)) add_residual(node);
    if (!is_candidate(node, is_shape_only)) continue;
    ConvDesc desc = describe_layer(node);
    const bool only_rounds = quantized == DataType::float8_e4m3fn && backend.uses_host_memory();
    if (!only_rounds && !backend.runs_in_8_bits(desc, quantized)) continue;
    const Value* x = node.inputs[0];
    const size_t number = tensor_of(x, node.as<Conv>() ? 1 : x->shape.size() - 1);
    desc.padding = 1;
    activations[number].needs_zero_at_zero |=
        desc.is_padded() && !backend.runs_in_8_bits(desc, quantized);
    activations[number].readers.push_back(all.size());
    layer_numbers[&node] = all.size();
    // Much of a linear layer's error comes from its weights, so they keep their finest scales.
    const bool bounds_pairs =
        backend.prefers_bounded_pairs() && node.as<Conv>() && desc.group_channels() % 2 == 0;
    all.push_back({&node, number, {node.origin.name}, bounds_pairs});
  }
}

}  // namespace ingot::quant
