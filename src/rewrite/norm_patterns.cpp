#include "rewrite/norm_patterns.h"

#include <algorithm>

#include "ops/expr.h"
#include "ops/math/reduction.h"
#include "ops/tensor/view.h"

namespace ingot {
namespace {

/// `weight` times the mean of `input`, in a shape that broadcasts back to it.
struct Mean {
  Value* input;
  NormAxes over;
  double weight = 1;
};

std::optional<Mean> reduction_in(const Value* value) {
  const Node* node = value->producer;
  const Reduce* reduce = node != nullptr ? node->as<Reduce>() : nullptr;
  if (reduce == nullptr || !reduce->keeps_axes) return std::nullopt;
  const auto is_reduced = reduce->reduced_axes(InputInfos(node->inputs));
  if (!is_reduced) return std::nullopt;
  Mean mean{node->inputs[0]};
  Dim count = 1;
  for (int64_t axis = 0; axis < mean.input->rank(); ++axis) {
    if (!(*is_reduced)[axis]) continue;
    mean.over.axes.push_back(axis);
    count = count * mean.input->shape[axis];
  }
  if (reduce->kind == ReduceKind::mean) return mean;
  if (reduce->kind != ReduceKind::sum || !count.is_static()) return std::nullopt;
  mean.weight = static_cast<double>(count.value());
  return mean;
}

const Value* before_reshaping(const Value* value) {
  const bool is_reshaped = value->producer != nullptr && value->producer->as<Reshaping>();
  return is_reshaped ? value->producer->inputs[0] : value;
}

/// Each channel's mean, then the mean of each group of those, repeated for the group's channels.
std::optional<Mean> group_mean_in(const Value* value) {
  const Value* repeated = before_reshaping(value);
  const Node* expand = repeated->producer;
  if (expand == nullptr || expand->op_type != "Expand") return std::nullopt;
  const auto of_groups = reduction_in(expand->inputs[0]);
  if (!of_groups || of_groups->weight != 1 || of_groups->over.axes != Ints{2}) return std::nullopt;
  const Shape& grouped = of_groups->input->shape;
  const Value* of_channels = before_reshaping(of_groups->input);
  auto mean = reduction_in(of_channels);
  if (!mean || value->rank() < 2 || mean->over.axes != axes_between(2, value->rank()) ||
      value->shape != of_channels->shape || repeated->shape != grouped || grouped.size() != 3 ||
      grouped[0] != value->shape[0] || !grouped[1].is_static()) {
    return std::nullopt;
  }
  mean->over.groups = grouped[1].value();
  return mean;
}

std::optional<Mean> mean_in(Value* value) {
  const Product product = value->producer ? Product::of(*value->producer) : Product::of(value);
  if (product.factors.size() != 1) return std::nullopt;
  auto mean = reduction_in(product.factors[0]);
  if (!mean) mean = group_mean_in(product.factors[0]);
  if (mean) mean->weight *= product.scale;
  return mean;
}

bool is_plain_mean(Value* value, const Value* x, const NormAxes& over) {
  const auto mean = mean_in(value);
  return mean && mean->input == x && mean->over == over && is_about(mean->weight, 1, x->type);
}

/// What `value` is the square of, or null.
Value* root_of(const Value* value) {
  if (value->producer == nullptr) return nullptr;
  const Node& node = *value->producer;
  const bool is_square = (applies(&node, ScalarOp::mul) && node.inputs[0] == node.inputs[1]) ||
                         (applies(&node, ScalarOp::pow) && node.inputs[1]->known_scalar() == 2.0);
  return is_square ? node.inputs[0] : nullptr;
}

/// x, if `value` is x - mean(x), or null.
Value* before_centring(const Value* value, const NormAxes& over) {
  const Node* difference = value->producer;
  if (!applies(difference, ScalarOp::sub)) return nullptr;
  Value* x = difference->inputs[0];
  return is_plain_mean(difference->inputs[1], x, over) ? x : nullptr;
}

/// Skips the clamp at 0 that keeps a variance from going negative by rounding.
Value* before_clamp(Value* value) {
  const Node* clamp = value->producer;
  if (applies(clamp, ScalarOp::relu)) return clamp->inputs[0];
  if (!applies(clamp, ScalarOp::max)) return value;
  for (const auto& [clamped, limit] : either_order(*clamp)) {
    if (limit->known_scalar() == 0.0) return clamped;
  }
  return value;
}

/// The norm, without its epsilon, that divides `numerator` by the root of `variance`.
std::optional<SpeltNorm> norm_of(Value* numerator, Value* variance) {
  variance = before_clamp(variance);
  const bool is_difference = applies(variance->producer, ScalarOp::sub);
  const auto squares = mean_in(is_difference ? variance->producer->inputs[0] : variance);
  const Value* squared = squares ? root_of(squares->input) : nullptr;
  if (squared == nullptr) return std::nullopt;
  const NormAxes& over = squares->over;
  Value* x = before_centring(numerator, over);
  if (is_difference) {  // mean(x * x) - mean(x) * mean(x)
    Value* mean = root_of(variance->producer->inputs[1]);
    const bool matches = x == squared && mean != nullptr && is_plain_mean(mean, x, over) &&
                         is_about(squares->weight, 1, x->type);
    return matches ? std::optional(SpeltNorm{x, over, true, 1, 0}) : std::nullopt;
  }
  if (x != nullptr && x == before_centring(squared, over)) {
    return SpeltNorm{x, over, true, squares->weight, 0};
  }
  if (squared != numerator || over.groups != 0) return std::nullopt;
  return SpeltNorm{numerator, over, false, squares->weight, 0};
}

/// What `value` is the square root of, or with `is_inverse` the reciprocal of that, or null.
Value* radicand_of(const Value* value, bool is_inverse) {
  const Node* node = value->producer;
  if (applies(node, ScalarOp::pow)) {
    return node->inputs[1]->known_scalar() == (is_inverse ? -0.5 : 0.5) ? node->inputs[0] : nullptr;
  }
  if (!is_inverse) return applies(node, ScalarOp::sqrt) ? node->inputs[0] : nullptr;
  if (applies(node, ScalarOp::reciprocal)) return radicand_of(node->inputs[0], false);
  const bool divides_one = applies(node, ScalarOp::div) && node->inputs[0]->known_scalar() == 1.0;
  return divides_one ? radicand_of(node->inputs[1], false) : nullptr;
}

std::optional<SpeltNorm> norm_with_epsilon(Value* numerator, const Value* radicand) {
  if (radicand == nullptr || !applies(radicand->producer, ScalarOp::add)) return std::nullopt;
  for (const auto& [variance, epsilon] : either_order(*radicand->producer)) {
    const auto added = epsilon->known_scalar();
    auto norm = added ? norm_of(numerator, variance) : std::nullopt;
    if (!norm) continue;
    norm->epsilon = *added;
    return norm;
  }
  return std::nullopt;
}

}  // namespace

std::optional<SpeltNorm> find_spelt_norm(const Node& node) {
  std::optional<SpeltNorm> norm;
  if (applies(&node, ScalarOp::div)) {
    norm = norm_with_epsilon(node.inputs[0], radicand_of(node.inputs[1], false));
  } else if (applies(&node, ScalarOp::mul)) {
    for (const auto& [numerator, factor] : either_order(node)) {
      if (!norm) norm = norm_with_epsilon(numerator, radicand_of(factor, true));
    }
  }
  const bool is_norm = norm && !norm->over.axes.empty() && norm->weight > 0 &&
                       node.output()->shape == norm->x->shape;
  return is_norm ? norm : std::nullopt;
}

}  // namespace ingot
