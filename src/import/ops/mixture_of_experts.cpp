// ONNX Runtime's MoE and QMoE: a router picks k feed-forward networks for each token.
#include <cmath>

#include "import/ops/translate.h"
#include "ops/nn/expert_matmul.h"

namespace ingot::onnx {
namespace {

constexpr size_t first_layer_input = 2;
constexpr size_t first_zero_points_input = 11;
constexpr size_t mixing_weights_input = 14;

/// The node's two or three layers, counted from 0.
class ExpertLayers {
 public:
  ExpertLayers(SourceNode& node, bool is_quantized) : node_(node), is_quantized_(is_quantized) {
    if (!is_quantized) return;
    const auto kind = node.attributes.take<std::string>("quant_type").value_or("int");
    if (kind != "int") fail("quant_type {} is not supported", in_quotes(kind));
    if (node.attributes.take_int("weights_prepacked", 0) == 1) {
      fail("the weights are packed for ONNX Runtime's CUDA kernels; export the model for the CPU");
    }
    block_size_ = node.attributes.take_int("block_size", 0);
    allows_8_bits_ = node.attributes.take_int("accuracy_level", 0) == 4;
    const int64_t shared_bits = node.attributes.take_int("expert_weight_bits", 4);
    for (size_t layer = 0; layer < bits_.size(); ++layer) {
      bits_[layer] =
          node.attributes.take_int(text("fc{}_expert_weight_bits", layer + 1), shared_bits);
    }
  }

  bool has(size_t layer) const { return node_.optional_input(weights_input(layer)); }

  Expr apply(size_t layer, Expr x, Expr choices) const {
    const Expr weights = node_.input(weights_input(layer)).with_rank(3, "the experts' weights");
    if (!weights.size(0).is_static()) fail("the number of experts must be fixed");
    Attributes attributes{{"experts", weights.size(0).value()}};
    const Values constants = is_quantized_ ? quantized_weights(layer, x, attributes)
                                           : Values{weights.with_last_axes_swapped()};
    const Expr product =
        x.apply(ExpertMatMul::op_type, joined(Values{choices}, constants), attributes);
    const Expr bias = node_.optional_input(weights_input(layer + 1) - 1);
    return bias ? product + bias.with_rank(2, "the experts' bias").gathered(choices) : product;
  }

 private:
  size_t weights_input(size_t layer) const {
    return first_layer_input + layer * (is_quantized_ ? 3 : 2);
  }

  Values quantized_weights(size_t layer, Expr x, Attributes& attributes) const {
    const Expr codes = node_.input(weights_input(layer));
    const Expr scales = node_.input(weights_input(layer) + 1);
    if (!x.size(-1).is_static() || !codes->constant) fail("the experts' weights must be constant");
    const int64_t depth = x.size(-1).value();
    const int64_t rows = (codes.size(0) * codes.size(1)).value();
    const BlockQuantization format{
        .depth = depth,
        .bits = bits_[layer],
        .block_size = scales->rank() == 3 && block_size_ > 0 ? block_size_ : depth,
        .allows_8_bit_activations = allows_8_bits_};
    attributes.merge(format.attributes());
    attributes["is_quantized"] = int64_t{1};
    const auto by_row = [&](Expr given, DataType type) {
      if (!given->constant) fail("the experts' scales and zero points must be constant");
      const int64_t count = given->constant->element_count();
      if (rows < 1 || count % rows != 0)
        fail("{} does not fit the weights {}", given->shape, codes->shape);
      return node_.constant(converted(given->constant->reshaped({rows, count / rows}), type));
    };
    Values constants{by_row(codes, codes->type), by_row(scales, x->type)};
    if (const Expr zero_points = node_.optional_input(first_zero_points_input + layer)) {
      if (zero_points->rank() != 3) fail("zero points are supported only with a block_size");
      constants.push_back(by_row(zero_points, zero_points->type));
    }
    return constants;
  }

  SourceNode& node_;
  bool is_quantized_;
  int64_t block_size_ = 0;
  bool allows_8_bits_ = false;
  std::array<int64_t, 3> bits_{};
};

struct Routing {
  /// Both are [tokens, k].
  Expr choices;
  Expr shares;
};

Routing route(SourceNode& node, const Dim& tokens) {
  if (node.attributes.take_flag("use_sparse_mixer", false))
    fail("use_sparse_mixer is not supported");
  const Dim experts = node.input(first_layer_input).size(0);
  const Expr logits = node.input(1).with_shape({tokens, experts}, "router_probs").widened();
  const Node& best = node.build.add_node(
      "TopK", {logits, node.build.integers({node.attributes.take_int("k", 1)})}, {}, 2);
  const Expr choices = node.expr(best.outputs[1]);
  const Expr given = node.optional_input(mixing_weights_input);
  const Expr all_shares =
      given ? given.with_shape(logits->shape, "router_weights").widened() : logits.apply("Softmax");
  const Expr shares = all_shares.apply("GatherElements", {choices}, {{"axis", int64_t{1}}});
  // QMoE takes the softmax over the chosen experts alone, whatever the attribute says.
  const bool normalizes = node.attributes.take_flag("normalize_routing_weights", false) ||
                          (node.op_type.ends_with("QMoE") && !given);
  return {choices, normalizes ? shares / shares.reduced("ReduceSum", {1}) : shares};
}

/// `up` is empty unless a third layer gives it.
Expr activated(SourceNode& node, Expr gate, Expr up) {
  const auto kind = node.attributes.take<std::string>("activation_type").value_or("relu");
  const int64_t fusion = node.attributes.take_int("swiglu_fusion", 0);
  const float alpha = node.attributes.take_float("activation_alpha", 1);
  const float beta = node.attributes.take_float("activation_beta", 0);
  const float limit = node.attributes.take_float("swiglu_limit", INFINITY);
  const bool limits_late = node.attributes.take_flag("swiglu_limit_after_activation", false);
  if ((kind == "swiglu" || kind == "geglu") && !up) {
    const Dim width = gate.size(-1);
    const Dim half = node.divided(width, 2, "the width of the first layer");
    up = fusion == 2 ? gate.sliced(-1, half, width) : gate.sliced(-1, 1, width, 2);
    gate = fusion == 2 ? gate.sliced(-1, 0, half) : gate.sliced(-1, 0, width, 2);
  }
  const auto gated = [&](Expr x) { return up ? x * up : x; };
  const auto swish = [](Expr x, float factor) { return x * (x * factor).apply("Sigmoid"); };
  if (kind == "identity") return gated(gate);
  if (kind == "relu") return gated(gate.apply("Relu"));
  if (kind == "relu2") return gated(gate.apply("Relu") * gate.apply("Relu"));
  if (kind == "silu") return gated(swish(gate, 1));
  if (kind == "gelu" || kind == "geglu") {
    return gated(node.spell("Gelu", {gate}, {{"approximate", std::string("tanh")}}));
  }
  if (kind != "swiglu") fail("activation_type {} is not supported", in_quotes(kind));
  if (std::isinf(limit)) return swish(gate, alpha) * (up + beta);
  const auto limited = [&](Expr x) { return x.apply("Min", {x.number(limit)}); };
  up = limited(up).apply("Max", {up.number(-limit)});
  return (limits_late ? limited(swish(gate, alpha)) : swish(limited(gate), alpha)) * (up + beta);
}

Values mixture_of_experts(SourceNode& node) {
  const ExpertLayers layers(node, node.op_type.ends_with("QMoE"));
  const Expr input = node.input(0).floating("the input");
  if (input->rank() < 2) fail("the input must have two or three axes, but is {}", input->shape);
  const Dim tokens = product(axes_of(input->shape, 0, input->rank() - 1));
  const Expr x = input.reshaped({tokens, 1, input.size(-1)});
  const auto [choices, shares] = route(node, tokens);
  const Expr gate = layers.apply(0, x, choices);
  const Expr up = layers.has(2) ? layers.apply(2, x, choices) : Expr();
  const Expr results = layers.apply(1, activated(node, gate, up), choices).widened();
  return {(results * shares.unsqueezed({2}))
              .reduced("ReduceSum", {1})
              .cast(input->type)
              .reshaped(input->shape)};
}

const Registered<Translation> mixture_of_experts_translations{
    {"com.microsoft.MoE", 8, mixture_of_experts},
    {"com.microsoft.QMoE", mixing_weights_input + 1, mixture_of_experts}};

}  // namespace
}  // namespace ingot::onnx
