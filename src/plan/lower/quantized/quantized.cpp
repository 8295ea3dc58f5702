#include "plan/lower/quantized/quantized.h"

#include <algorithm>

#include "ops/control/control.h"
#include "ops/quant/quantization.h"
#include "plan/steps/conv.h"

namespace ingot {

bool sums_fit_in_32_bits(const ConvDesc& desc) {
  return desc.taps() * desc.group_channels() <= INT32_MAX / (255 * 128);
}

bool has_quantized_values(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return quantizes(&node) || dequantizes(&node) || node.as<ConvInteger>() ||
           node.as<MatMulInteger>() || std::ranges::any_of(bodies_of(node), [](const Graph* body) {
             return has_quantized_values(*body);
           });
  });
}

void prepare_quantization(Graph& graph, const Backend& backend) {
  if (!backend.has_kernels()) return;
  move_quantization(graph, backend);
  form_8_bit_layers(graph, backend);
  if (backend.multiplies_integers()) spell_out_integer_products(graph);
  spell_out_quantization(graph);
}

Value* saturate(NodeBuilder& build, Value* x, DataType type) {
  return build.add("ingot.Saturate", {x}, {{"to", static_cast<int64_t>(type)}});
}

Value* cast_to(NodeBuilder& build, Value* x, DataType type) {
  return x->type == type ? x : build.add("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

void rescale_layer(Graph& graph, Node& layer, const PerChannel& factors,
                   const PerChannel& offsets) {
  const auto change = [&](size_t input, const PerChannel& added) {
    Value* list = layer.inputs[input];
    NodeBuilder build(graph, &layer, layer.origin);
    const auto list_of = [&](const PerChannel& numbers) {
      return build.constant(numbers.as_list(layer.inputs[input]->shape[0].value()));
    };
    if (list->constant) {
      list = list_of(PerChannel::of(*list->constant) * factors + added);
    } else {
      if (factors != 1) list = build.add("Mul", {list, list_of(factors)});
      if (added != 0) list = build.add("Add", {list, list_of(added)});
    }
    graph.set_input(layer, input, list);
  };
  change(Conv::bias_input, offsets);
  change(layer_scale_input, 0);
}

}  // namespace ingot
