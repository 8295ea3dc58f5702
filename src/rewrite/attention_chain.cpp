#include "rewrite/attention_chain.h"

#include <algorithm>
#include <cmath>

#include "ops/math/matrix.h"
#include "ops/nn/normalization.h"
#include "ops/tensor/view.h"
#include "rewrite/attention.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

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

}  // namespace

bool have_same_matrices(const Shape& a, const Shape& b) {
  return a.size() >= 2 && b.size() >= 2 && a[a.size() - 2] == b[b.size() - 2] &&
         product(leading_axes(a)) == product(leading_axes(b));
}

bool AttentionChain::match(Value* weights) {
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

const char* AttentionChain::settle() {
  const Shape& weights = softmax->output()->shape;
  if (softmax->as<Softmax>()->axis(std::ssize(weights)) + 1 != weights.size() ||
      (weights.back() != shapes_.front().back() && !have_same_matrices(weights, shapes_.front()))) {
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

Shape AttentionChain::finest_shape(const std::vector<Shape>& others) const {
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

Value* AttentionChain::before_weight_step(const Value* weights) {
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

Value* AttentionChain::pass(Value* input, const Value* result) {
  is_reshaped_ |= input->shape != result->shape;
  mixes_matrices_ |= !have_same_matrices(input->shape, result->shape);
  return input;
}

bool AttentionChain::match_scores(Value* scores, int nodes_left) {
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

bool AttentionChain::match_adjustment(const Node& node, int nodes_left) {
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

const char* AttentionChain::settle_scales() {
  bool precedes_tanh = false;
  bool precedes_factor = false;
  for (size_t i = adjustments.size(); i-- > 0;) {
    Adjustment& step = adjustments[i];
    step.later_scale = scale;
    if (step.kind == Kind::scale) {
      scale *= step.number;
    } else if (step.is_of_rows()) {
      if (is_reshaped_ && !have_same_matrices(step.shape, shapes_.front())) {
        return "a reshape mixes queries and keys";
      }
      precedes_factor = true;
    } else if (precedes_tanh || precedes_factor) {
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
const char* AttentionChain::settle_zeroing() {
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

}  // namespace ingot
