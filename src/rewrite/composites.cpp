// Recognises Gelu and Softmax where exporters spell them out.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/math/reduction.h"
#include "rewrite/embedding_bag.h"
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
  Product product = Product::of(value);
  // Some models write the sum as x * (1 + 0.044715 * x^2).
  const auto x_count = std::erase(product.factors, x);
  if (product.factors.size() != 1 || x_count > 1 ||
      !is_about(product.scale, std::sqrt(2 / std::numbers::pi), x->type)) {
    return false;
  }
  const bool is_factored = x_count == 1;
  const Node* sum = private_producer(product.factors[0], ScalarOp::add);
  return sum != nullptr && std::ranges::any_of(either_order(*sum), [&](const auto& terms) {
           return (is_factored ? terms.first->known_scalar() == 1.0 : terms.first == x) &&
                  is_scaled_power(terms.second, x, is_factored ? 2 : 3, 0.044715);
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

}  // namespace

Rules composite_rules() {
  return {
      {"recognize-embedding-bag", recognize_embedding_bag},
      {"recognize-gelu", recognize_gelu},
      {"recognize-softmax", recognize_softmax},
  };
}

}  // namespace ingot
