#include "rewrite/block_weights.h"

#include <algorithm>

#include "ops/control/control.h"
#include "ops/quant/block_matmul.h"
#include "ops/quant/quantization.h"
#include "ops/tensor/view.h"
#include "rewrite/rewrite.h"

namespace ingot {
namespace {

/// A DequantizeLinear of a constant matrix, in blocks along the K of the product that it feeds.
struct BlockWeights {
  static std::optional<BlockWeights> of(const Node& matmul) {
    if (!matmul.as<MatMul>() || matmul.inputs[1]->constant) return std::nullopt;
    const Node* node = matmul.inputs[1]->producer;
    if (node == nullptr || matmul.inputs[1]->rank() != 2) return std::nullopt;
    size_t depth_axis = 0;
    if (const auto* transpose = node->as<Transpose>()) {
      depth_axis = transpose->permutation(2)[0];
      node = node->inputs[0]->producer;
    }
    const auto* op = node != nullptr ? node->as<DequantizeLinear>() : nullptr;
    if (op == nullptr || op->block_size == 0 ||
        !std::ranges::all_of(node->inputs,
                             [](const Value* input) { return input->constant.has_value(); })) {
      return std::nullopt;
    }
    const Value* codes = node->inputs[0];
    const Value* scales = node->inputs[DequantizeLinear::scale_input];
    if (is_floating(codes->type) || !BlockQuantization::has_bits(element_bits(codes->type)) ||
        !fits_in_float(scales->type) || scales->type != node->output()->type ||
        product(codes->shape) == 0 || op->axis(codes->shape, scales->shape) != depth_axis) {
      return std::nullopt;
    }
    const int64_t depth = codes->shape[depth_axis].value();
    return BlockWeights{
        node, depth_axis, {depth, element_bits(codes->type), std::min(op->block_size, depth)}};
  }

  /// One of the node's inputs, with a row for each column of weights.
  Tensor by_column(size_t input) const {
    const Tensor& tensor = node->inputs[input]->constant.value();
    return depth_axis == 1 ? tensor : transposed(tensor, {1, 0});
  }

  /// Signed codes and zero points are both shifted by half their range, which changes no weight.
  Tensor packed_rows(const Tensor& rows, int64_t bytes) const {
    const int shift = is_unsigned(rows.type()) ? 0 : 1 << (format.bits - 1);
    const int64_t length = rows.shape()[1];
    Tensor result = filled_tensor(DataType::uint8, {rows.shape()[0], bytes}, 0);
    for (int64_t row = 0; row < rows.shape()[0]; ++row) {
      const uint8_t* from = rows.data<uint8_t>() + row * length;
      uint8_t* to = result.data<uint8_t>() + row * bytes;
      for (int64_t i = 0; i < length; ++i) format.pack(from[i] + shift, to, i);
    }
    return result;
  }

  const Node* node;
  size_t depth_axis;
  BlockQuantization format;
};

bool are_block_weights(const Value* weights) {
  return !weights->is_output && std::ranges::any_of(weights->consumers, [&](const Node* user) {
    if (user->as<Transpose>()) return are_block_weights(user->output());
    return user->input(1) == weights && BlockWeights::of(*user);
  });
}

Tensor joined_rows(const std::vector<const Node*>& layers, size_t input) {
  const Value* first = layers.front()->inputs[input];
  Ints shape{0, first->shape[1].value()};
  for (const Node* layer : layers) shape[0] += layer->inputs[input]->shape[0].value();
  Tensor result(first->type, shape);
  char* end = result.data<char>();
  for (const Node* layer : layers) {
    end = std::ranges::copy(bytes_of(layer->inputs[input]->constant.value()), end).out;
  }
  return result;
}

}  // namespace

bool leads_to_block_quantized_matmul(const Node& node) {
  return node.as<DequantizeLinear>() && are_block_weights(node.output());
}

bool recognize_block_quantized_matmul(RewriteSite& site) {
  const auto weights = BlockWeights::of(site.node);
  if (!weights) return false;
  const BlockQuantization& format = weights->format;
  const Tensor scales = weights->by_column(DequantizeLinear::scale_input);
  const DataType code_type = weights->node->inputs[0]->type;
  Values inputs{
      site.node.inputs[0],
      site.build.constant(weights->packed_rows(weights->by_column(0), format.code_bytes())),
      site.build.constant(scales)};
  const bool has_zero_points = weights->node->input(DequantizeLinear::zero_point_input) != nullptr;
  if (has_zero_points || is_unsigned(code_type)) {
    const Tensor zero_points = has_zero_points
                                   ? weights->by_column(DequantizeLinear::zero_point_input)
                                   : filled_tensor(code_type, scales.shape(), 0);
    inputs.push_back(
        site.build.constant(weights->packed_rows(zero_points, format.zero_point_bytes())));
  }
  return site.replace_with(
      site.build.add(BlockQuantizedMatMul::op_type, inputs, format.attributes()));
}

bool have_same_block_format(const Node& a, const Node& b) {
  return a.as<BlockQuantizedMatMul>() && b.as<BlockQuantizedMatMul>() &&
         are_identical(a.attributes, b.attributes) &&
         std::ranges::equal(a.inputs, b.inputs, {}, &Value::type, &Value::type);
}

Value* merged_block_quantized_matmul(NodeBuilder& build, const std::vector<const Node*>& layers) {
  const Node& first = *layers.front();
  Values inputs{first.inputs[0]};
  for (size_t i = 1; i < first.inputs.size(); ++i)
    inputs.push_back(build.constant(joined_rows(layers, i)));
  return build.add(first.op_type, inputs, first.attributes);
}

void dequantize_block_weights(Graph& graph) {
  for_each_graph(graph, [](Graph& part) {
    for (auto next = part.nodes().begin(); next != part.nodes().end();) {
      Node& node = *next++;
      if (node.as<BlockQuantizedMatMul>()) decompose(part, node);
    }
  });
}

}  // namespace ingot
