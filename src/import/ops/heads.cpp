#include "import/ops/heads.h"

#include <cmath>

#include "ops/nn/attention.h"

namespace ingot::onnx {
namespace {

/// Repeats each head of `x` until it has `heads` of them.
Expr with_heads(SourceNode& node, Expr x, const Dim& heads) {
  if (x.size(1) == heads) return x;
  const Dim copies = floor_div(heads, x.size(1));
  node.require_equal(copies * x.size(1), heads, "the heads of {} do not divide those of Q, {}",
                     {x->shape, {heads}});
  return x.unsqueezed({2})
      .expanded({x.size(0), x.size(1), copies, x.size(2), x.size(3)})
      .reshaped({x.size(0), heads, x.size(2), x.size(3)});
}

bool fits_kernels(const Dim& head_size) {
  return head_size.is_static() && head_size.value() >= 1 &&
         head_size.value() <= Attention::widest_head;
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

void HeadAttention::add_bias(Expr expr) { bias = plus_optional(expr.cast(q->type), bias); }

void HeadAttention::hide_unless(Expr is_seen, double penalty) {
  add_bias(is_seen.choose(q.number(0), q.number(penalty)));
}

Expr HeadAttention::distances(SourceNode& node, Expr offset) const {
  const Expr queries = node.positions(q.size(2), 1) + offset;
  return node.positions(k.size(2)) - queries;
}

Expr HeadAttention::result(SourceNode& node, Stages* stages) const {
  const Dim batch = q.size(0);
  const Dim head_size = q.size(3);
  const Expr keys =
      with_heads(node, k.with_shape({batch, k.size(1), k.size(2), head_size}, "K"), q.size(1))
          .with_last_axes_swapped();
  const Expr values =
      with_heads(node, v.with_shape({batch, k.size(1), k.size(2), v.size(3)}, "V"), q.size(1));
  if (!stages && softcap == 0 && fits_kernels(head_size) && fits_kernels(v.size(3)) &&
      q->type != DataType::float64 && v->type == q->type) {
    const auto usual_scale = static_cast<float>(1 / std::sqrt(head_size.value()));
    return q.apply("ingot.Attention", {keys, values, bias},
                   {{"scale", scale.value_or(usual_scale)},
                    {"zero_nan_rows", int64_t{zeroes_blind_rows ? 1 : 0}}});
  }
  Stages found;
  const Expr products = matmul(q.widened(), keys.widened());
  found.products = scale ? products * *scale
                         : products / node.integer(head_size).cast(products->type).apply("Sqrt");
  found.capped = found.products;
  if (softcap != 0) found.capped = (found.products / softcap).apply("Tanh") * softcap;
  found.biased = bias ? found.capped + bias.widened() : found.capped;
  found.weights = found.biased.with_shape(products->shape, "the masked scores").apply("Softmax");
  if (zeroes_blind_rows) {
    found.weights = found.weights.apply("IsNaN").choose(products.number(0), found.weights);
  }
  if (stages != nullptr) *stages = found;
  return matmul(found.weights, values.cast(products->type)).cast(q->type);
}

}  // namespace ingot::onnx
