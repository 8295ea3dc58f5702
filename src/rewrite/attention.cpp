// Recognises Softmax(Q·Kᵀ)·V, with whatever scales, caps, biases or masks the scores in between.
#include "rewrite/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/math/matrix.h"
#include "ops/nn/normalization.h"
#include "ops/tensor/view.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

/// One thing that is done to the scores on their way from the product to Softmax.
struct Adjustment {
  enum class Kind { scale, multiply_rows, divide_rows, tanh, add, fill_where, fill_unless, clamp };

  bool is_fill() const { return kind == Kind::fill_where || kind == Kind::fill_unless; }
  bool is_of_rows() const { return kind == Kind::multiply_rows || kind == Kind::divide_rows; }

  Kind kind;
  /// The factor, the fill or the lower limit.
  double number = 0;
  /// The factors, the bias or the condition.
  Value* operand = nullptr;
  /// The scores' shape at that point, which the operand broadcasts to.
  Shape shape;
  /// The product of the scales that follow.
  double later_scale = 1;
};

using Kind = Adjustment::Kind;

/// The input, if `value` only reshapes it or casts it between the usual floating-point types.
Value* passed_input(const Value* value) {
  const Node* node = value->producer;
  if (viewed_input(value) != nullptr && node->as<Reshaping>()) return node->inputs[0];
  const bool casts = applies(node, ScalarOp::cast) && fits_in_float(value->type) &&
                     fits_in_float(node->inputs[0]->type);
  return casts ? node->inputs[0] : nullptr;
}

/// The ways to read an element-wise node as scores and an adjustment of them.
std::vector<std::pair<Value*, Adjustment>> readings_of(const Node& node) {
  std::vector<std::pair<Value*, Adjustment>> readings;
  const auto add = [&](Value* scores, Kind kind, double number, Value* operand) {
    readings.push_back({scores, {kind, number, operand, node.output()->shape}});
  };
  const ScalarOp op = node.as<Elementwise>()->function.op;
  if (op == ScalarOp::tanh) add(node.inputs[0], Kind::tanh, 0, nullptr);
  if (op == ScalarOp::where) {
    if (const auto fill = node.inputs[1]->known_scalar()) {
      add(node.inputs[2], Kind::fill_where, *fill, node.inputs[0]);
    } else if (const auto other_fill = node.inputs[2]->known_scalar()) {
      add(node.inputs[1], Kind::fill_unless, *other_fill, node.inputs[0]);
    }
  }
  if (operand_count(op) != 2) return readings;
  for (const auto& [scores, other] : either_order(node)) {
    const auto number = other->known_scalar();
    const bool divides = op == ScalarOp::div && scores == node.inputs[0];
    if (op == ScalarOp::add) add(scores, Kind::add, 1, other);
    if (op == ScalarOp::sub && scores == node.inputs[0]) add(scores, Kind::add, -1, other);
    if (op == ScalarOp::max && number) add(scores, Kind::clamp, *number, nullptr);
    if (op != ScalarOp::mul && !divides) continue;
    if (number) {
      add(scores, Kind::scale, divides ? 1 / *number : *number, nullptr);
    } else if (other->rank() == 0 || other->shape.back() == 1) {
      add(scores, divides ? Kind::divide_rows : Kind::multiply_rows, 0, other);
    }
  }
  return readings;
}

/// Dynamic sizes that differ only in name, as those of the ids and of the mask often do, broadcast
/// to a third name.
bool are_alike(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) {
    return x == y || (!x.is_static() && !y.is_static());
  });
}

Shape leading_axes(const Shape& shape) { return axes_of(shape, 0, shape.size() - 2); }

/// Whether a reshape from one to the other only regroups a stack of matrices.
bool have_same_matrices(const Shape& a, const Shape& b) {
  return a.size() >= 2 && b.size() >= 2 && a[a.size() - 2] == b[b.size() - 2] &&
         product(leading_axes(a)) == product(leading_axes(b));
}

/// The nodes from the product of Q and Kᵀ to that of the weights and V.
class Chain {
 public:
  /// Nothing but the chain may use the values in it.
  bool match(Value* weights) {
    constexpr int longest_chain = 24;
    shapes_.push_back(weights->shape);
    for (int i = 0; i < longest_chain && softmax == nullptr; ++i) {
      if (weights == nullptr || weights->producer == nullptr) return false;
      const bool is_guarded = is_tested_ && weights->consumers.size() == 2;
      if (!weights->has_one_use() && (!is_guarded || weights->is_output)) return false;
      is_tested_ = false;
      shapes_.push_back(weights->shape);
      if (weights->producer->op_type == "Softmax") softmax = weights->producer;
      weights = softmax != nullptr ? softmax->inputs[0] : before_weight_step(weights);
    }
    return softmax != nullptr && match_scores(weights, longest_chain);
  }

  /// Why an attention cannot stand for the chain, or null.
  const char* settle() {
    const Shape& weights = softmax->output()->shape;
    if (softmax->as<Softmax>()->axis(std::ssize(weights)) + 1 != weights.size() ||
        (weights.back() != shapes_.front().back() &&
         !have_same_matrices(weights, shapes_.front()))) {
      return "Softmax is not over the keys";
    }
    const bool keeps_keys =
        !mixes_matrices_ ||
        (!renames_sizes_ && shapes_.front().back() == product->output()->shape.back());
    if (is_reshaped_ &&
        (!keeps_keys || !have_same_matrices(product->output()->shape, shapes_.front()))) {
      return "a reshape mixes queries and keys";
    }
    if (const char* reason = settle_scales()) return reason;
    return settle_zeroing();
  }

  bool is_reshaped() const { return is_reshaped_; }
  /// The scores' shape that has the most leading axes, out of the chain's own and `others`. Its
  /// heads lie apart from the batch, so K and V can be read in place.
  Shape finest_shape(const std::vector<Shape>& others) const {
    const auto long_axes = [](const Shape& shape) {
      const Shape leading = leading_axes(shape);
      return std::ssize(leading) - std::ranges::count(leading, Dim(1));
    };
    Shape finest = shapes_.front();
    for (const Shape& shape : joined(shapes_, others)) {
      if (have_same_matrices(shape, finest) && long_axes(shape) > long_axes(finest)) {
        finest = joined(axes_of(shape, 0, shape.size() - 1), {finest.back()});
      }
    }
    return finest;
  }

  const Node* product = nullptr;
  const Node* softmax = nullptr;
  /// In the order in which they apply.
  std::vector<Adjustment> adjustments;
  double scale = 1;
  double softcap = 0;
  bool zeroes_nan_rows = false;

 private:
  Value* before_weight_step(const Value* weights) {
    if (Value* input = passed_input(weights)) return pass(input, weights);
    if (!applies(weights->producer, ScalarOp::where)) return nullptr;
    for (const auto& [input, fill] : readings_of(*weights->producer)) {
      if (fill.number != 0 || input->shape != weights->shape) continue;
      const Node* test = private_producer(fill.operand, ScalarOp::is_nan);
      if (test != nullptr && test->inputs[0] == input && fill.kind == Kind::fill_where) {
        zeroes_nan_rows = is_tested_ = true;
      } else {
        zeroings_.push_back(fill);
      }
      return input;
    }
    return nullptr;
  }

  Value* pass(Value* input, const Value* result) {
    is_reshaped_ |= input->shape != result->shape;
    mixes_matrices_ |= !have_same_matrices(input->shape, result->shape);
    return input;
  }

  bool match_scores(Value* scores, int nodes_left) {
    const Node* node = scores->producer;
    if (node == nullptr || !scores->has_one_use() || nodes_left == 0) return false;
    if (node->as<MatMul>()) {
      if (node->inputs[0]->rank() < 2 || node->inputs[1]->rank() < 2) return false;
      product = node;
    } else if (Value* input = passed_input(scores)) {
      if (!match_scores(input, nodes_left - 1)) return false;
      pass(input, scores);
    } else if (!node->as<Elementwise>() || !match_adjustment(*node, nodes_left)) {
      return false;
    }
    shapes_.push_back(scores->shape);
    return true;
  }

  bool match_adjustment(const Node& node, int nodes_left) {
    for (const auto& [scores, adjustment] : readings_of(node)) {
      if (!are_alike(scores->shape, adjustment.shape) || !match_scores(scores, nodes_left - 1)) {
        continue;
      }
      renames_sizes_ |= scores->shape != adjustment.shape;
      adjustments.push_back(adjustment);
      return true;
    }
    return false;
  }

  const char* settle_scales() {
    bool precedes_tanh = false;
    bool precedes_nothing_but_scales = true;
    for (size_t i = adjustments.size(); i-- > 0;) {
      Adjustment& step = adjustments[i];
      step.later_scale = scale;
      if (step.kind == Kind::scale) {
        scale *= step.number;
      } else if (step.is_of_rows()) {
        if (is_reshaped_ && !have_same_matrices(step.shape, shapes_.front()))
          return "a reshape mixes queries and keys";
        precedes_nothing_but_scales = false;
      } else if (precedes_tanh || !precedes_nothing_but_scales) {
        return "a bias or a cap comes before a cap or a factor";
      } else if (step.kind == Kind::tanh) {
        precedes_tanh = true;
        softcap = std::abs(scale);
      } else if (step.kind != Kind::add && !(step.number * scale <= hiding_bias && scale > 0)) {
        return "the fill is not low enough to hide a key";
      }
    }
    const bool fits = !precedes_tanh || std::isnormal(static_cast<float>(softcap));
    return fits ? nullptr : "the cap does not fit a float";
  }

  /// Zeroing the weights that a fill has hidden only changes the rows that it hides wholly.
  const char* settle_zeroing() {
    for (const Adjustment& zeroing : zeroings_) {
      const auto fill = std::ranges::find_if(adjustments, [&](const Adjustment& step) {
        return step.kind == zeroing.kind && step.operand == zeroing.operand &&
               step.shape == zeroing.shape;
      });
      if (fill == adjustments.end() ||
          std::ranges::count(adjustments, Kind::clamp, &Adjustment::kind) > 0) {
        return "weights are zeroed that the mask does not hide";
      }
      fill->number = -std::numeric_limits<double>::infinity();
      zeroes_nan_rows = true;
    }
    return nullptr;
  }

  /// The weights' shape first.
  std::vector<Shape> shapes_;
  std::vector<Adjustment> zeroings_;
  bool is_reshaped_ = false;
  bool mixes_matrices_ = false;
  bool renames_sizes_ = false;
  /// Whether an IsNaN is the second user of the value at hand.
  bool is_tested_ = false;
};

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
std::pair<Expr, Expr> biases_of(const Chain& chain, const Shape& shape, NodeBuilder& build) {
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
    if (const double factor = step.number * step.later_scale; factor != 1)
      operand = operand * factor;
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

const char* check_operands(const Value* q, const Value* k, const Value* v) {
  for (const Value* side : {k, v}) {
    if (side->constant && side->rank() == 2) return "K or V is the weights of a layer";
  }
  for (const Dim& head : {q->shape.back(), v->shape.back()}) {
    if (!head.is_static() || head.value() < 1 || head.value() > Attention::widest_head) {
      return "the head size is dynamic or too large";
    }
  }
  return fits_in_float(q->type) && fits_in_float(v->type) ? nullptr : "it needs double precision";
}

bool recognize_attention(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<MatMul>() || node.inputs[0]->rank() < 2 || node.inputs[1]->rank() < 2) return false;
  Chain chain;
  if (!chain.match(node.inputs[0])) return false;
  if (const char* reason = chain.settle()) return site.decline(reason);

  NodeBuilder build = site.build_as(*chain.softmax);
  Expr q(build, unscaled(chain.product->inputs[0], chain.scale));
  Expr k(build, unscaled(chain.product->inputs[1], chain.scale));
  Expr v(build, before_widening(node.inputs[1]));
  if (const char* reason = check_operands(q, k, v)) return site.decline(reason);
  const AttentionSettings settings{.scale = static_cast<float>(chain.scale),
                                   .zeroes_nan_rows = chain.zeroes_nan_rows,
                                   .softcap = static_cast<float>(chain.softcap)};
  if (!std::isnormal(settings.scale)) return site.decline("the scale does not fit a float");
  const Shape& weights = node.inputs[0]->shape;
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
  const Expr y = q.apply("ingot.Attention",
                         {restacked(k, products, shape), restacked(v, weights, shape),
                          biases ? biases : masks, biases ? masks : Expr()},
                         settings.attributes());
  return site.replace_with(y.cast(node.output()->type).reshaped(result));
}

}  // namespace

Rules attention_rules() {
  return joined(joined({{"recognize-attention", recognize_attention}}, attention_mask_rules()),
                joined(attention_operand_rules(), rotary_rules()));
}

}  // namespace ingot
