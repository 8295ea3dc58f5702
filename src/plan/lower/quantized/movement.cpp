// Changes to Q and DQ nodes that leave every result as it is.
#include <algorithm>

#include "ops/tensor/concat.h"
#include "ops/tensor/view.h"
#include "plan/lower/quantized/quantized.h"

namespace ingot {
namespace {

bool is_better_flipped(const Encoding& encoding, const Backend& backend) {
  if (encoding.type == DataType::float8_e4m3fn) return false;
  if (backend.needs_unsigned_activations()) return encoding.type == DataType::int8;
  return encoding.flipped().zero_points == 0;
}

/// The quantised values must not be seen by anything but DQ nodes.
void flip_type(Graph& graph, Value* quantized, const Backend& backend) {
  const auto encoding = Encoding::of(quantized->producer);
  const std::vector<Node*> readers = quantized->consumers;
  const auto only_decodes = [&](const Node* node) {
    return dequantizes(node) && Encoding::of(node) && node->inputs[0] == quantized;
  };
  if (!encoding || !is_better_flipped(*encoding, backend) || quantized->is_output ||
      !std::ranges::all_of(readers, only_decodes)) {
    return;
  }
  NodeBuilder build(graph, quantized->producer, quantized->producer->origin);
  Value* flipped = encoding->flipped().quantize(build, quantized->producer->inputs[0]);
  for (Node* reader : readers) {
    NodeBuilder at_reader(graph, reader, reader->origin);
    replace_node(graph, *reader,
                 Encoding::of(reader).value().flipped().dequantize(at_reader, flipped));
  }
}

/// Whether encoding the node's inputs gives the same quantised values as encoding its result.
bool commutes(const Node& node, const Encoding& encoding) {
  if (node.outputs.size() != 1 || !node.size_deciding_inputs.empty()) return false;
  if (const auto* pool = node.as<Pool>()) {
    return pool->kind == PoolKind::max && node.output()->rank() <= 4 &&
           encoding.type != DataType::float8_e4m3fn && encoding.scales.least() > 0 &&
           (encoding.is_per_tensor() || encoding.axis == 1);
  }
  if (const auto* concat = node.as<Concat>()) {
    const auto is_static_there = [&](const Value* part) {
      return part->shape[encoding.axis].is_static() && part->shape[encoding.axis] != 0;
    };
    return encoding.is_per_tensor() || (concat->axis(node.output()->rank()) == encoding.axis &&
                                        std::ranges::all_of(node.inputs, is_static_there));
  }
  return encoding.is_per_tensor() && (node.as<Reshaping>() || node.as<Transpose>());
}

Encoding part_of(Encoding encoding, int64_t begin, int64_t length) {
  for (PerChannel* numbers : {&encoding.scales, &encoding.zero_points}) {
    std::vector<double> part(length);
    for (int64_t i = 0; i < length; ++i) part[i] = (*numbers)[begin + i];
    *numbers = PerChannel(std::move(part));
  }
  if (encoding.is_per_tensor()) encoding.axis = 0;
  return encoding;
}

/// Adds nodes ahead of `user` that encode `x`, as early on its way as they can.
Value* encode(Graph& graph, Value* x, const Encoding& encoding, Node& user, const Origin& origin,
              int moves_left) {
  Node* source = x->producer;
  // An FP16 value has too few digits to keep all quantised values apart whatever the scale.
  if (dequantizes(source) && Encoding::of(source) == encoding && x->type == DataType::float32) {
    return source->inputs[0];
  }
  if (moves_left == 0 || source == nullptr || !x->has_one_use() || !commutes(*source, encoding)) {
    NodeBuilder build(graph, &user, origin);
    return encoding.quantize(build, x);
  }
  std::vector<Value*> inputs = source->inputs;
  int64_t begin = 0;
  for (Value*& input : std::span(inputs).first(source->as<Concat>() ? inputs.size() : 1)) {
    Encoding own = encoding;
    if (!encoding.is_per_tensor()) {
      own = part_of(encoding, begin, input->shape[encoding.axis].value());
      begin += input->shape[encoding.axis].value();
    }
    input = encode(graph, input, own, *source, origin, moves_left - 1);
  }
  return NodeBuilder(graph, source, source->origin)
      .add(source->op_type, inputs, source->attributes);
}

}  // namespace

void move_quantization(Graph& graph, const Backend& backend) {
  std::vector<Value*> encoded;
  for (const Node& node : graph.nodes()) {
    if (quantizes(&node)) encoded.push_back(node.output());
  }
  for (Value* quantized : encoded) flip_type(graph, quantized, backend);
  for_each_node(graph, [&](Node& node) {
    constexpr int most_moves = 16;  // Bounds the recursion.
    const auto encoding = quantizes(&node) ? Encoding::of(&node) : std::nullopt;
    if (!encoding) return;
    replace_node(graph, node,
                 encode(graph, node.inputs[0], *encoding, node, node.origin, most_moves));
  });
}

}  // namespace ingot
