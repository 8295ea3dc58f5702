#include "rewrite/quantized_weights.h"

#include <algorithm>

#include "ops/quant/quantization.h"
#include "ops/tensor/view.h"

namespace ingot {
namespace {

bool decodes_constant_bytes(const Node& node) {
  const auto* op = node.as<DequantizeLinear>();
  return op != nullptr && op->block_size == 0 && node.inputs[0]->constant &&
         element_bits(node.inputs[0]->type) == 8;
}

bool are_weights_of_quantized_layer(const Value* weights) {
  return std::ranges::any_of(weights->consumers, [&](const Node* user) {
    if (!user->as<Conv>() && !user->as<MatMul>()) return false;
    const Node* source = user->inputs[0]->producer;
    // Gemm's input is often flattened on its way.
    while (source != nullptr && source->as<Reshaping>()) source = source->inputs[0]->producer;
    return user->inputs[1] == weights && source != nullptr && source->as<DequantizeLinear>();
  });
}

}  // namespace

bool decodes_layer_weights(const Node& node) {
  return decodes_constant_bytes(node) && are_weights_of_quantized_layer(node.output());
}

bool transpose_quantized_weights(RewriteSite& site) {
  const Node& node = site.node;
  if (!decodes_constant_bytes(node) || !node.output()->has_one_use()) return false;
  const Node& user = *node.output()->consumers[0];
  if (!user.as<Transpose>() || !are_weights_of_quantized_layer(user.output())) return false;
  const Ints permutation = user.as<Transpose>()->permutation(node.output()->rank());
  std::vector<Value*> inputs = node.inputs;
  Attributes attributes = node.attributes;
  if (const auto axis = node.as<DequantizeLinear>()->axis(inputs[0]->shape, inputs[1]->shape)) {
    attributes["axis"] = int64_t{std::ranges::find(permutation, *axis) - permutation.begin()};
  }
  inputs[0] = site.build.constant(transposed(inputs[0]->constant.value(), permutation));
  site.graph.replace_uses(user.output(), site.build.add(node.op_type, inputs, attributes));
  return true;
}

}  // namespace ingot
