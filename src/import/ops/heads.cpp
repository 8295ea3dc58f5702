#include "import/ops/heads.h"

#include <cmath>

namespace ingot::onnx {
namespace {

/// The operator shares key heads only where their number is static, so others are repeated.
Expr fitted_to_heads(SourceNode& node, Expr x, const Dim& heads) {
  if (x.size(1) == heads) return x;
  const Dim copies = floor_div(heads, x.size(1));
  node.require_equal(copies * x.size(1), heads, "the heads of {} do not divide those of Q, {}",
                     {x->shape, {heads}});
  if (heads.is_static() && x.size(1).is_static()) return x;
  return x.unsqueezed({2})
      .expanded({x.size(0), x.size(1), copies, x.size(2), x.size(3)})
      .reshaped({x.size(0), heads, x.size(2), x.size(3)});
}

}  // namespace

Expr split_heads(SourceNode& node, Expr x, int64_t heads, std::string_view name) {
  x.with_rank(3, name);
  const Dim size = node.divided(x.size(2), heads, text("the width of {}", name));
  return x.reshaped({x.size(0), x.size(1), heads, size}).transposed({0, 2, 1, 3});
}

Expr merged_heads(Expr x) {
  return x.transposed({0, 2, 1, 3}).reshaped({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

void HeadAttention::add_bias(Expr expr) {
  expr = expr.cast(q->type);
  if (biases.size() < 2) return biases.push_back(expr);
  biases.back() = biases.back() + expr;
}

void HeadAttention::hide_unless(Expr is_seen, double penalty) {
  add_bias(is_seen.choose(q.number(0), q.number(penalty)));
}

Expr HeadAttention::result(SourceNode& node, Attention::Stages* stages) const {
  const Dim batch = q.size(0);
  const Dim head_size = q.size(3);
  const Expr keys = k.with_shape({batch, k.size(1), k.size(2), head_size}, "K");
  const Expr values = v.with_shape({batch, k.size(1), k.size(2), v.size(3)}, "V");
  std::vector<Expr> inputs{q, fitted_to_heads(node, keys, q.size(1)).with_last_axes_swapped(),
                           fitted_to_heads(node, values, q.size(1))};
  // V may be of another type than Q and K.
  const DataType type =
      v->type == q->type || v->type == DataType::float64 ? v->type : q.widened()->type;
  for (Expr& side : inputs) side = side.cast(type);

  AttentionSettings scaled = settings;
  if (scale) {
    scaled.scale = *scale;
  } else if (head_size.is_static() && head_size != 0 && type != DataType::float64) {
    scaled.scale = static_cast<float>(1 / std::sqrt(head_size.value()));
  } else {
    // The attribute cannot hold this scale.
    const Expr root = node.integer(head_size).cast(DataType::float64).apply("Sqrt");
    inputs[0] = inputs[0] / root.cast(type);
  }
  inputs.insert(inputs.end(), biases.begin(), biases.end());
  inputs.resize(Attention::query_offset_input);
  inputs.insert(inputs.end(), {settings.has_window() ? query_offset : Expr(), key_lengths});

  // The node also checks the inputs of the stages.
  const Expr whole =
      inputs[0].apply("ingot.Attention", {inputs.begin() + 1, inputs.end()}, scaled.attributes());
  if (stages == nullptr) return whole.cast(q->type);
  *stages = Attention::stages(node.build, scaled, inputs);
  return stages->result.cast(q->type);
}

}  // namespace ingot::onnx
