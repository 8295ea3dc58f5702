// Turns a graph's Q and DQ nodes into what steps are made of, for one back end.
//
// A Conv or MatMul whose input and weights both come from a DQ becomes an 8-bit layer: the same
// operator with the inputs (quantised values, weight quantised values, bias, scale, padding), and
// the result sum * scale + bias. The other Q and DQ nodes become element-wise arithmetic, so that
// they fuse like any other. Such a graph is only for lowering, and is never stored.
#pragma once

#include "plan/backend.h"
#include "plan/lower/quantized/encoding.h"
#include "plan/steps/conv.h"

namespace ingot {

/// Further inputs of an 8-bit layer. Bias and scale are FP32, one for each filter.
constexpr size_t layer_scale_input = 3;
constexpr size_t layer_padding_input = 4;

inline bool is_8_bit_layer(const Node* node) {
  return node != nullptr && (node->op_type == "Conv" || node->op_type == "MatMul") &&
         node->inputs.size() > layer_scale_input;
}

bool sums_fit_in_32_bits(const ConvDesc& desc);

/// Whether the graph computes with 8-bit values that have scales.
bool has_quantized_values(const Graph& graph);

void prepare_quantization(Graph& graph, const Backend& backend);

// Its passes, in order.

/// Takes the integer type that the back end prefers, moves each Q ahead of nodes that only select
/// elements, and drops those that undo a DQ.
void move_quantization(Graph& graph, const Backend& backend);
void form_8_bit_layers(Graph& graph, const Backend& backend);
/// For the MatMulInteger and ConvInteger nodes that have not become layers.
void spell_out_integer_products(Graph& graph);
void spell_out_quantization(Graph& graph);

/// Rounds to even, and clamps to the type's range.
Value* saturate(NodeBuilder& build, Value* x, DataType type);
Value* cast_to(NodeBuilder& build, Value* x, DataType type);
/// Makes an 8-bit layer give result * factors + offsets.
void rescale_layer(Graph& graph, Node& layer, const PerChannel& factors, const PerChannel& offsets);

}  // namespace ingot
