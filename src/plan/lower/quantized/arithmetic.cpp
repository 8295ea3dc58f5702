// Spells Q and DQ with element-wise operators.
#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.h"
#include "ops/math/matrix.h"
#include "ops/nn/attention.h"
#include "ops/nn/normalization.h"
#include "ops/nn/norms.h"
#include "ops/tensor/view.h"
#include "plan/lower/fusion.h"
#include "plan/lower/quantized/quantized.h"

namespace ingot {
namespace {

constexpr int deepest_search = 12;

/// The node, if there is one nearby, whose order of summing already decides the last bits of `x`.
const Node* rounded_source(const Value* x, int k_left = deepest_search) {
  const Node* node = x->producer;
  if (node == nullptr || k_left == 0) return nullptr;
  if (node->as<Conv>() || node->as<MatMul>() || node->as<LayerNormalization>() ||
      node->as<RmsNormalization>() || node->as<GroupNormalization>() || node->as<Attention>()) {
    return node;
  }
  if (dequantizes(node) || node->as<ViewOperator>()) {
    return rounded_source(node->inputs[0], k_left - 1);
  }
  if (!node->as<Elementwise>()) return nullptr;
  for (const Value* input : node->inputs) {
    if (const Node* found = rounded_source(input, k_left - 1)) return found;
  }
  return nullptr;
}

/// Arithmetic with numbers that vary along one axis, which leaves out what changes nothing.
struct ChannelArithmetic {
  Value* apply(const char* op_type, Value* x, const PerChannel& numbers) {
    return build.add(op_type, {x, build.constant(numbers.as_operand(axis, x->rank(), x->type))});
  }
  Value* times(Value* x, const PerChannel& factors) {
    return factors == 1 ? x : apply("Mul", x, factors);
  }
  Value* plus(Value* x, const PerChannel& offsets) {
    return offsets == 0 ? x : apply("Add", x, offsets);
  }

  NodeBuilder build;
  size_t axis;
};

/// A sum of scaled values and an offset. Writing a Q's input so lets its scale and zero point merge
/// with those of the layer and the residual ahead of it.
class LinearForm {
 public:
  LinearForm(Value* x, const PerChannel& factors, PerChannel offsets, size_t axis)
      : axis_(axis), offsets_(std::move(offsets)) {
    collect(x, factors, deepest_search);
  }

  Value* write(Graph& graph, ChannelArithmetic& arithmetic) {
    // The last layer is the one whose epilogue this becomes, and it needs no further work.
    const auto last_layer = std::ranges::max_element(terms_, {}, [&](const Expr& term) {
      return can_rescale(term.value) ? term.value->id : -1;
    });
    if (can_rescale(last_layer->value)) {
      rescale_layer(graph, *last_layer->value->producer, last_layer->factors, offsets_);
      last_layer->factors = 1;
      offsets_ = 0;
      std::iter_swap(terms_.begin(), last_layer);
    }
    Value* sum = nullptr;
    for (const auto& [value, factors] : terms_) {
      Value* term = arithmetic.times(cast_to(arithmetic.build, value, DataType::float32), factors);
      sum = sum == nullptr ? term : arithmetic.build.add("Add", {sum, term});
    }
    return arithmetic.plus(sum, offsets_);
  }

 private:
  struct Expr {
    Value* value;
    PerChannel factors;
  };

  bool can_rescale(const Value* value) const {
    const Node* layer = value->producer;
    return is_8_bit_layer(layer) && value->has_one_use() && value->type == DataType::float32 &&
           filter_axis(*layer) == axis_;
  }

  void collect(Value* x, const PerChannel& factors, int k_left) {
    const Node* node = x->type == DataType::float32 && k_left > 0 ? x->producer : nullptr;
    const auto encoding = dequantizes(node) ? Encoding::of(node) : std::nullopt;
    if (encoding && (encoding->is_per_tensor() || encoding->axis == axis_)) {
      terms_.push_back({node->inputs[0], factors * encoding->scales});
      offsets_ = offsets_ - encoding->zero_points * terms_.back().factors;
      return;
    }
    if (!x->has_one_use() || !applies(node, ScalarOp::add) || node->inputs[0]->shape != x->shape ||
        node->inputs[1]->shape != x->shape) {
      terms_.push_back({x, factors});
      return;
    }
    for (Value* addend : node->inputs) collect(addend, factors, k_left - 1);
  }

  size_t axis_;
  std::vector<Expr> terms_;
  PerChannel offsets_;
};

/// Steps over the Min, Max or Relu that gives `x`, if there is one, and returns its bound.
std::optional<double> take_bound(Value*& x, ScalarOp op) {
  const Node* node = x->has_one_use() ? x->producer : nullptr;
  std::optional<double> bound;
  if (op == ScalarOp::max && applies(node, ScalarOp::relu)) bound = 0;
  if (applies(node, op) && node->inputs[0]->shape == x->shape) {
    bound = node->inputs[1]->known_scalar();
  }
  if (!bound || !std::isfinite(*bound)) return std::nullopt;
  x = node->inputs[0];
  return bound;
}

Value* encode_merged(Graph& graph, Value* x, const Encoding& encoding, const PerChannel& offsets,
                     ChannelArithmetic& arithmetic) {
  const PerChannel factors = PerChannel(1) / encoding.scales;
  const std::optional<double> high = take_bound(x, ScalarOp::min);
  const std::optional<double> low = take_bound(x, ScalarOp::max);
  Value* result = LinearForm(x, factors, offsets, arithmetic.axis).write(graph, arithmetic);
  // Saturation does the work of a bound that lies outside the quantised values.
  const auto code_of = [&](double bound) { return factors * bound + encoding.zero_points; };
  if (low && code_of(*low).most() > lowest_of(encoding.type)) {
    result = arithmetic.apply("Max", result, factors * *low + offsets);
  }
  if (high && code_of(*high).least() < highest_of(encoding.type) - 0.25) {
    result = arithmetic.apply("Min", result, factors * *high + offsets);
  }
  return result;
}

void spell_out_q(Graph& graph, Node& node, const Encoding& encoding) {
  Value* x = node.inputs[0];
  const Node* source = x->rank() > 0 ? rounded_source(x) : nullptr;
  ChannelArithmetic arithmetic{NodeBuilder(graph, &node, node.origin), encoding.axis};
  if (source != nullptr && encoding.is_per_tensor()) {
    arithmetic.axis = source->as<Conv>() && x->rank() > 1 ? 1 : x->rank() - 1;
  }
  // Ties go to the even number before the zero point is added, so only an even one can come first.
  const bool is_even = std::ranges::all_of(encoding.zero_points.values(),
                                           [](double zero) { return std::fmod(zero, 2) == 0; });
  const bool merges = source != nullptr && encoding.scales.least() > 0;
  const bool adds_first = (merges && is_even) || encoding.zero_points == 0;
  NodeBuilder& build = arithmetic.build;
  if (merges) {
    x = encode_merged(graph, x, encoding, adds_first ? encoding.zero_points : 0, arithmetic);
  } else {
    x = arithmetic.apply("Div", x, encoding.scales);
    // Programs keep more digits than a 16-bit type has, unless they are told to round.
    if (x->type != DataType::float32) {
      x = build.add("Cast", {x}, {{"to", static_cast<int64_t>(x->type)}});
    }
    x = cast_to(build, x, DataType::float32);
  }
  if (!adds_first) x = arithmetic.plus(build.add("Round", {x}), encoding.zero_points);
  replace_node(graph, node, saturate(build, x, encoding.type));
}

/// For a Q or DQ with one scale and zero point that only a run knows.
void spell_out_dynamic(Graph& graph, Node& node) {
  Value* x = node.inputs[0];
  const DataType quantized = quantizes(&node) ? node.output()->type : x->type;
  const DataType reals = quantizes(&node) ? x->type : node.output()->type;
  if (!is_8_bit(quantized) || is_floating(quantized) || reals != DataType::float32 ||
      node.inputs[1]->type != reals || product(node.inputs[1]->shape) != 1 ||
      node.attributes.contains("precision")) {
    return;
  }
  NodeBuilder build(graph, &node, node.origin);
  const auto number = [&](size_t input) {
    return cast_to(build, build.add("Reshape", {node.inputs[input], build.integers({})}), reals);
  };
  if (quantizes(&node)) {
    x = build.add("Div", {x, number(1)});
    if (node.input(2) != nullptr) x = build.add("Add", {build.add("Round", {x}), number(2)});
    return replace_node(graph, node, saturate(build, x, quantized));
  }
  x = cast_to(build, x, reals);
  if (node.input(2) != nullptr) x = build.add("Sub", {x, number(2)});
  replace_node(graph, node, build.add("Mul", {x, number(1)}));
}

Value* decode(Graph& graph, const Node& node, const Encoding& encoding, Node& before) {
  ChannelArithmetic arithmetic{NodeBuilder(graph, &before, node.origin), encoding.axis};
  Value* quantized = cast_to(arithmetic.build, node.inputs[0], encoding.real_type);
  return arithmetic.times(arithmetic.plus(quantized, encoding.zero_points * -1), encoding.scales);
}

/// Each element-wise reader decodes for itself, so that the wide values need not be stored.
void spell_out_dq(Graph& graph, Node& node, const Encoding& encoding) {
  Value* reals = node.output();
  for (Node* reader : std::vector(reals->consumers)) {
    if (!reader->as<Elementwise>()) continue;
    const size_t input = std::ranges::find(reader->inputs, reals) - reader->inputs.begin();
    graph.set_input(*reader, input, decode(graph, node, encoding, *reader));
  }
  if (reals->is_output || !reals->consumers.empty()) {
    graph.replace_uses(reals, decode(graph, node, encoding, node));
  }
  graph.remove_if_unused(node);
}

}  // namespace

void spell_out_quantization(Graph& graph) {
  for_each_node(graph, [&](Node& node) {
    const auto inputs = dequantizes(&node) ? constant_inputs(node) : std::nullopt;
    if (inputs) replace_node(graph, node, graph.add_constant(evaluate_node(node, *inputs).front()));
  });
  for_each_node(graph, [&](Node& node) {
    const auto encoding = quantizes(&node) ? Encoding::of(&node) : std::nullopt;
    if (encoding) spell_out_q(graph, node, *encoding);
  });
  for_each_node(graph, [&](Node& node) {
    if (const auto encoding = Encoding::of(&node)) return spell_out_dq(graph, node, *encoding);
    if (quantizes(&node) || dequantizes(&node)) spell_out_dynamic(graph, node);
  });
}

}  // namespace ingot
