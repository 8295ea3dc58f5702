// Recognises Gelu and LayerNormalization where exporters spell them out.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/math/reduction.h"
#include "ops/nn/normalization.h"
#include "rewrite/rule.h"

namespace ingot {
namespace {

bool is_scaled_power(Value* value, const Value* x, int64_t power, double scale) {
  const Product product = Product::of(value);
  return std::ssize(product.factors) == power && std::ranges::count(product.factors, x) == power &&
         is_about(product.scale, scale, x->type);
}

/// Whether `value` is sqrt(2 / pi) * (x + 0.044715 * x^3).
bool is_tanh_gelu_argument(Value* value, const Value* x) {
  const Product product = Product::of(value);
  if (product.factors.size() != 1 ||
      !is_about(product.scale, std::sqrt(2 / std::numbers::pi), x->type)) {
    return false;
  }
  const Node* sum = private_producer(product.factors[0], ScalarOp::add);
  return sum != nullptr && std::ranges::any_of(either_order(*sum), [&](const auto& terms) {
           return terms.first == x && is_scaled_power(terms.second, x, 3, 0.044715);
         });
}

/// The Erf or Tanh node, if `value` is 1 plus one of them.
const Node* curve_plus_one(const Value* value) {
  const Node* sum = private_producer(value, ScalarOp::add);
  if (sum == nullptr) return nullptr;
  for (const auto& [curve, one] : either_order(*sum)) {
    if (one->known_scalar() != 1.0) continue;
    if (const Node* erf = private_producer(curve, ScalarOp::erf)) return erf;
    if (const Node* tanh = private_producer(curve, ScalarOp::tanh)) return tanh;
  }
  return nullptr;
}

bool recognize_gelu(RewriteSite& site) {
  const Product product = Product::of(site.node);
  if (product.factors.size() != 2 || product.scale != 0.5) return false;
  for (size_t i = 0; i < 2; ++i) {
    Value* x = product.factors[i];
    const Node* curve = curve_plus_one(product.factors[1 - i]);
    if (curve == nullptr || x->shape != site.node.output()->shape) continue;
    const bool is_exact = applies(curve, ScalarOp::erf);
    if (is_exact ? !is_scaled_power(curve->inputs[0], x, 1, 1 / std::numbers::sqrt2)
                 : !is_tanh_gelu_argument(curve->inputs[0], x)) {
      return site.decline("the curve's argument is not Gelu's");
    }
    const std::string approximation = is_exact ? "none" : "tanh";
    return site.replace_with(site.build.add("Gelu", {x}, {{"approximate", approximation}}));
  }
  return false;
}

/// The first reduced axis, if `node` takes the mean of all axes from there on and keeps them.
std::optional<int64_t> trailing_mean_axis(const Node* node) {
  const Reduce* reduce = node != nullptr ? node->as<Reduce>() : nullptr;
  if (reduce == nullptr || reduce->kind != ReduceKind::mean || !reduce->keeps_axes) return {};
  const auto is_reduced = reduce->reduced_axes(InputInfos(node->inputs));
  if (!is_reduced || is_reduced->empty() || !is_reduced->back()) return {};
  if (!std::is_sorted(is_reduced->begin(), is_reduced->end())) return {};
  return std::count(is_reduced->begin(), is_reduced->end(), false);
}

/// The one axis that `value` reduces `input` along, if it is such a reduction and keeps the axis.
std::optional<int64_t> reduced_axis(const Value* value, const Value* input, ReduceKind kind) {
  const Node* node = value->producer;
  const Reduce* reduce = node != nullptr ? node->as<Reduce>() : nullptr;
  if (reduce == nullptr || reduce->kind != kind || !reduce->keeps_axes || node->inputs[0] != input)
    return {};
  const auto is_reduced = reduce->reduced_axes(InputInfos(node->inputs));
  if (!is_reduced || std::ranges::count(*is_reduced, true) != 1) return {};
  return std::ranges::find(*is_reduced, true) - is_reduced->begin();
}

/// exp(s) / sum(exp(s)), or s - log(sum(exp(s))), where s is x - max(x).
bool recognize_softmax(RewriteSite& site) {
  const Node& node = site.node;
  const bool is_log =
      applies(&node, ScalarOp::sub) && applies(node.inputs[1]->producer, ScalarOp::log);
  if (!is_log && !applies(&node, ScalarOp::div)) return false;
  const Value* sum = is_log ? node.inputs[1]->producer->inputs[0] : node.inputs[1];
  const Value* powers = sum->producer != nullptr ? sum->producer->input(0) : nullptr;
  if (powers == nullptr || !applies(powers->producer, ScalarOp::exp)) return false;
  const Value* shifted = powers->producer->inputs[0];
  if (node.inputs[0] != (is_log ? shifted : powers) || !applies(shifted->producer, ScalarOp::sub))
    return false;
  Value* x = shifted->producer->inputs[0];
  const auto axis = reduced_axis(sum, powers, ReduceKind::sum);
  if (!axis || axis != reduced_axis(shifted->producer->inputs[1], x, ReduceKind::max)) {
    return site.decline("the maximum and the sum are not both along the same axis");
  }
  return site.replace_with(
      site.build.add(is_log ? "LogSoftmax" : "Softmax", {x}, {{"axis", *axis}}));
}

/// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)
bool recognize_layer_norm(RewriteSite& site) {
  const Node& node = site.node;
  if (!applies(&node, ScalarOp::div) || !applies(node.inputs[0]->producer, ScalarOp::sub)) {
    return false;
  }
  const Value* centred = node.inputs[0];
  Value* x = centred->producer->inputs[0];
  const Node* mean = centred->producer->inputs[1]->producer;
  const Node* root = private_producer(node.inputs[1], ScalarOp::sqrt);
  const Node* sum = root != nullptr ? private_producer(root->inputs[0], ScalarOp::add) : nullptr;
  if (sum == nullptr || mean == nullptr || mean->input(0) != x) return false;
  for (const auto& [variance, epsilon] : either_order(*sum)) {
    const Node* mean_square = private_producer<Reduce>(variance);
    const auto added = epsilon->known_scalar();
    if (mean_square == nullptr || !added || node.output()->shape != x->shape) continue;
    const Product square = Product::of(mean_square->inputs[0]);
    if (square.scale != 1 || square.factors != std::vector{node.inputs[0], node.inputs[0]})
      continue;
    const auto axis = trailing_mean_axis(mean);
    if (!axis || axis != trailing_mean_axis(mean_square)) {
      return site.decline("the means are not both over the same trailing axes");
    }
    const Shape normalised = axes_of(x->shape, *axis, x->rank());
    if (!LayerNormalization::has_kernels_for(normalised)) {
      return site.decline("the normalised axes are dynamic or too long");
    }
    if (static_cast<float>(*added) != *added) return site.decline("epsilon needs double precision");
    Value* ones = site.build.constant(filled_tensor(x->type, evaluate(normalised), 1));
    return site.replace_with(
        site.build.add("LayerNormalization", {x, ones},
                       {{"axis", *axis}, {"epsilon", static_cast<float>(*added)}}));
  }
  return false;
}

bool fold_affine_into_layer_norm(RewriteSite& site) {
  const bool scales = applies(&site.node, ScalarOp::mul);
  if (!scales && !applies(&site.node, ScalarOp::add)) return false;
  for (const auto& [normal, constant] : either_order(site.node)) {
    const Node* norm = private_producer<LayerNormalization>(normal);
    if (norm == nullptr || norm->outputs.size() != 1 || !constant->constant) continue;
    Value* scale = norm->inputs[1];
    Value* bias = norm->input(2);
    if (site.node.output()->shape != normal->shape ||
        (constant->shape != scale->shape && product(constant->shape) != 1)) {
      return site.decline("the constant varies along axes that are not normalised");
    }
    if (!scale->constant || (bias != nullptr && !bias->constant)) continue;
    NodeBuilder build = site.build_as(*norm);
    if (scales) scale = build.add("Mul", {scale, constant});
    if (bias != nullptr) {
      bias = build.add(site.node.op_type, {bias, constant});
    } else if (!scales) {
      bias = constant;
    }
    return site.replace_with(
        build.add("LayerNormalization", {norm->inputs[0], scale, bias}, norm->attributes));
  }
  return false;
}

}  // namespace

Rules composite_rules() {
  return {
      {"recognize-gelu", recognize_gelu},
      {"recognize-softmax", recognize_softmax},
      {"recognize-layer-norm", recognize_layer_norm},
      {"fold-affine-into-layer-norm", fold_affine_into_layer_norm},
  };
}

}  // namespace ingot
