// Recognises Softmax(Q·Kᵀ)·V, with whatever scales, caps, biases or masks the scores in between.
#include "rewrite/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/math/matrix.h"
#include "ops/math/reduction.h"
#include "ops/nn/normalization.h"
#include "ops/tensor/view.h"
#include "rewrite/attention_chain.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

using Kind = Adjustment::Kind;

/// Strips widening casts and constant factors from Q or K, and collects the factors in `scale`.
Value* unscaled(Value* value, double& scale) {
  const Product product = Product::of(value);
  if (product.factors.size() == 1 && product.factors[0]->shape == value->shape) {
    scale *= product.scale;
    value = product.factors[0];
  }
  Value* narrow = widened_input(value);
  return narrow != nullptr ? unscaled(narrow, scale) : value;
}

/// Whether a bias may be a mask, judged by the constants and inputs that it is made from.
bool may_hide(const Value* bias, int& budget) {
  if (!is_floating(bias->type)) return false;
  if (bias->constant) {
    for (int64_t i = 0; i < bias->constant->element_count(); ++i) {
      if (real_at(*bias->constant, i) <= hiding_bias) return true;
    }
    return false;
  }
  const Node* node = bias->producer;
  if (node == nullptr || --budget < 0) return true;
  if (node->as<MatMul>() || node->op_type == "Conv") return false;
  return std::ranges::any_of(node->inputs, [&](const Value* input) {
    return input != nullptr && may_hide(input, budget);
  });
}

/// A stack of matrices that broadcasts to the leading axes of `from`, for those of `to`.
Expr restacked(Expr matrices, const Shape& from, const Shape& to) {
  matrices = with_leading_axes(matrices, 2);
  const Shape each{matrices.size(-2), matrices.size(-1)};
  const Expr stack = reshaped_broadcast(matrices, joined(leading_axes(from), each),
                                        joined(leading_axes(to), each));
  return with_leading_axes(stack, std::ssize(to));
}

/// The sums of the biases and of the masks. They stay apart because biases may be activations,
/// which are stored in FP16, and the lowest float would become -inf there.
std::pair<Expr, Expr> biases_of(const AttentionChain& chain, const Shape& shape,
                                NodeBuilder& build) {
  Expr biases;
  Expr masks;
  for (const Adjustment& step : chain.adjustments) {
    if (step.kind == Kind::clamp && masks) {
      masks = masks.apply("Max", {masks.number(step.number * step.later_scale)});
    }
    if (step.kind != Kind::add && !step.is_fill()) continue;
    Expr operand(build, step.operand);
    if (have_same_matrices(step.shape, shape)) {
      if (step.shape.size() != shape.size() || leading_axes(step.shape) != leading_axes(shape)) {
        operand = restacked(operand, step.shape, shape);
      }
    } else if (chain.is_reshaped()) {
      operand = reshaped_broadcast(operand, step.shape, shape);
    }
    if (step.is_fill()) {
      const double fill = absorbing_fill(step.number);
      const Expr others = masks ? masks.widened() : Expr(build, build.scalar(DataType::float32, 0));
      masks = step.kind == Kind::fill_where ? operand.choose(others.number(fill), others)
                                            : operand.choose(others, others.number(fill));
      continue;
    }
    int budget = 64;
    Expr& sum = may_hide(step.operand, budget) ? masks : biases;
    if (const double factor = step.number * step.later_scale; factor != 1) {
      operand = operand * factor;
    }
    if (sum && sum->type != operand->type) {
      sum = sum.widened();
      operand = operand.widened();
    }
    sum = plus_optional(operand, sum);
  }
  return {biases, masks};
}

/// Where batch and heads were merged for the products, Q's source still has them apart. This is Q's
/// shape with them so, as far as that can be found.
Shape with_heads_apart(Value* q) {
  const Node* transpose = before_reshapes(q)->producer;
  if (before_reshapes(q) != q || q->rank() != 3 || transpose == nullptr ||
      !transpose->as<Transpose>()) {
    return before_reshapes(q)->shape;
  }
  // nn.MultiheadAttention has [length, batch, heads * size] as [length, batch * heads, size].
  const Shape& source = before_reshapes(transpose->inputs[0])->shape;
  const auto heads = source.empty() ? std::nullopt : exact_div(source.back(), q->shape[2]);
  const auto batch = heads && heads->is_static() ? exact_div(q->shape[0], *heads) : std::nullopt;
  return batch ? Shape{*batch, *heads, q->shape[1], q->shape[2]} : q->shape;
}

const char* check_operands(const Value* q, const Value* k, const Value* v, const Dim& value_size) {
  for (const Value* side : {k, v}) {
    if (side->constant && side->rank() == 2) return "K or V is the weights of a layer";
  }
  for (const Dim& head : {q->shape.back(), value_size}) {
    if (!head.is_static() || head.value() < 1 || head.value() > Attention::widest_head) {
      return "the head size is dynamic or too large";
    }
  }
  return fits_in_float(q->type) && fits_in_float(v->type) ? nullptr : "it needs double precision";
}

bool recognize_attention(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<MatMul>() || node.inputs[0]->rank() < 2 || node.inputs[1]->rank() < 2) return false;
  AttentionChain chain;
  // Convolutional networks keep channels first, and so compute the result as Vᵀ times the
  // transposed weights.
  const bool is_transposed = !chain.match(node.inputs[0]);
  Value* weight_matrices = node.inputs[0];
  if (is_transposed) {
    weight_matrices = before_swap_of_last_axes(node.inputs[1]);
    chain = {};
    if (weight_matrices == nullptr || !node.inputs[1]->has_one_use() ||
        !chain.match(weight_matrices))
      return false;
  }
  if (const char* reason = chain.settle()) return site.decline(reason);

  NodeBuilder build = site.build_as(*chain.softmax);
  Expr q(build, unscaled(chain.product->inputs[0], chain.scale));
  Expr k(build, unscaled(chain.product->inputs[1], chain.scale));
  Expr v(build, before_widening(node.inputs[is_transposed ? 0 : 1]));
  if (const char* reason = check_operands(q, k, v, v.size(is_transposed ? -2 : -1)))
    return site.decline(reason);
  const AttentionSettings settings{.scale = static_cast<float>(chain.scale),
                                   .zeroes_nan_rows = chain.zeroes_nan_rows,
                                   .softcap = static_cast<float>(chain.softcap)};
  if (!std::isnormal(settings.scale)) return site.decline("the scale does not fit a float");
  const Shape& weights = weight_matrices->shape;
  const Shape& result = node.output()->shape;
  if (leading_axes(result) != leading_axes(weights)) {
    return site.decline("V has leading axes that the weights lack");
  }
  const Shape of_source = with_heads_apart(q);
  const bool can_reshape =
      site.can_express(joined(joined(weights, of_source), chain.finest_shape({})));
  if (!can_reshape && (chain.is_reshaped() || weights != chain.product->output()->shape)) {
    return site.decline("a size depends on data");
  }
  const Shape shape = can_reshape ? chain.finest_shape({of_source}) : weights;
  const Shape& products = chain.is_reshaped() ? chain.product->output()->shape : weights;

  if (is_transposed) v = v.with_last_axes_swapped();
  if (q->type != k->type || q->type != v->type) {
    for (Expr* side : {&q, &k, &v}) *side = side->widened();
  }
  q = restacked(q, products, shape);
  for (const Adjustment& step : chain.adjustments) {
    if (!step.is_of_rows()) continue;
    const Expr factors =
        restacked({build, step.operand}, chain.is_reshaped() ? step.shape : weights, shape);
    q = q.apply(step.kind == Kind::divide_rows ? "Div" : "Mul", {factors.cast(q->type)});
  }
  q = q.expanded(joined(axes_of(shape, 0, shape.size() - 1), {q.size(-1)}));
  const auto [biases, masks] = biases_of(chain, shape, build);
  Expr y = q.apply("ingot.Attention",
                   {restacked(k, products, shape), restacked(v, weights, shape),
                    biases ? biases : masks, biases ? masks : Expr()},
                   settings.attributes());
  y = y.cast(node.output()->type).reshaped(joined(leading_axes(result), {y.size(-2), y.size(-1)}));
  return site.replace_with(is_transposed ? y.with_last_axes_swapped() : y);
}

/// Softmax subtracts each row's maximum by itself.
bool remove_softmax_shift(RewriteSite& site) {
  const Node& node = site.node;
  const Node* shift =
      node.as<Softmax>() ? private_producer(node.inputs[0], ScalarOp::sub) : nullptr;
  const Node* peak = shift != nullptr ? shift->inputs[1]->producer : nullptr;
  const Reduce* reduce = peak != nullptr ? peak->as<Reduce>() : nullptr;
  if (reduce == nullptr || reduce->kind != ReduceKind::max || peak->inputs[0] != shift->inputs[0])
    return false;
  Value* x = shift->inputs[0];
  Shape one_for_each_row = x->shape;
  one_for_each_row[node.as<Softmax>()->axis(x->rank())] = 1;
  if (peak->output()->shape != one_for_each_row)
    return site.decline("the maximum is not that of Softmax's rows");
  return site.replace_with(site.build.add(node.op_type, {x}, node.attributes));
}

}  // namespace

Rules attention_rules() {
  return joined(joined({{"remove-softmax-shift", remove_softmax_shift},
                        {"recognize-attention", recognize_attention}},
                       attention_mask_rules()),
                joined(attention_operand_rules(), rotary_rules()));
}

}  // namespace ingot
