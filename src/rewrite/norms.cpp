// Recognises norms where they are spelt out, and folds their scales, biases and casts into them.
#include <algorithm>
#include <cmath>

#include "ops/nn/normalization.h"
#include "ops/nn/norms.h"
#include "ops/tensor/view.h"
#include "rewrite/norm_patterns.h"

namespace ingot {
namespace {

/// Of a scale of ones that a rule makes up.
constexpr int64_t longest_scale = 1 << 16;

bool can_make_scale(const Shape& shape) {
  return is_static(shape) && product(shape).value() >= 1 && product(shape).value() <= longest_scale;
}

Value* filled(RewriteSite& site, DataType type, const Shape& shape, double content) {
  return site.build.constant(filled_tensor(type, evaluate(shape), content));
}

bool is_row_norm(const Node* node) {
  return node != nullptr && node->outputs.size() == 1 &&
         (node->as<LayerNormalization>() || node->as<RmsNormalization>());
}

/// Whether the norm's scale is all ones, and any bias all zeros.
bool is_bare(const Node& norm) {
  return is_filled_with(*norm.inputs[1], 1) &&
         (norm.input(2) == nullptr || is_filled_with(*norm.inputs[2], 0));
}

/// Whether `constant` broadcasts to `x` along axis 1 alone, and leaves its shape as it is.
bool is_per_channel(const Value& constant, const Value& x) {
  const int64_t axis = constant.rank() - x.rank() + 1;
  if (!constant.constant || axis > 1) return false;
  const Dim count = product(constant.shape);
  return count == 1 || (axis >= 0 && count == x.shape[1] && count == constant.shape[axis]);
}

/// A norm over all axes behind the channels is both a layer norm and an instance norm. It is taken
/// for the one whose scale it will probably get.
bool is_instance_norm(const SpeltNorm& norm, const Value& result) {
  const Value& x = *norm.x;
  if (norm.over.axes != axes_between(2, x.rank()) || !can_make_scale({x.shape[1]})) return false;
  if (!can_make_scale(axes_of(x.shape, 2, x.rank()))) return true;
  return std::ranges::any_of(result.consumers, [&](const Node* user) {
    return applies(user, ScalarOp::mul) && std::ranges::any_of(user->inputs, [&](const Value* v) {
             return product(v->shape) != 1 && is_per_channel(*v, x);
           });
  });
}

/// Replaces the site's node by the norm. Other axes than the last are turned there and back, which
/// moves no data.
bool replace_with_norm(RewriteSite& site, const SpeltNorm& norm) {
  const Expr x(site.build, norm.x);
  const auto epsilon = static_cast<float>(norm.epsilon / norm.weight);
  if (x->type == DataType::float64 && (epsilon != norm.epsilon || norm.weight != 1)) {
    return site.decline("epsilon needs double precision");
  }
  const double scale = 1 / std::sqrt(norm.weight);
  Attributes attributes{{"epsilon", epsilon}};
  const int64_t groups = norm.over.groups;
  if (groups != 0 || (norm.is_centred && is_instance_norm(norm, *site.node.output()))) {
    const Shape channels{x.size(1)};
    if (!can_make_scale(channels)) return site.decline("the channels are dynamic or too many");
    if (groups != 0) attributes.emplace("num_groups", groups);
    return site.replace_with(x.apply(
        groups != 0 ? "GroupNormalization" : "InstanceNormalization",
        {filled(site, x->type, channels, scale), filled(site, x->type, channels, 0)}, attributes));
  }
  Ints order = first_integers(x->rank());
  std::erase_if(order, [&](int64_t axis) { return std::ranges::count(norm.over.axes, axis) > 0; });
  attributes.emplace("axis", std::ssize(order));
  Shape row;
  for (const int64_t axis : norm.over.axes) {
    order.push_back(axis);
    row.push_back(x.size(axis));
  }
  if (!can_make_scale(row)) return site.decline("the normalised axes are dynamic or too long");
  Ints inverse(order.size());
  for (int64_t place = 0; place < std::ssize(order); ++place) inverse[order[place]] = place;
  const char* op_type = norm.is_centred ? "LayerNormalization" : "RMSNormalization";
  const Expr turned = x.transposed(order);
  return site.replace_with(
      turned.apply(op_type, {filled(site, x->type, row, scale)}, attributes).transposed(inverse));
}

/// Also an instance norm or a group norm that is spelt with means.
bool recognize_layer_norm(RewriteSite& site) {
  const auto norm = find_spelt_norm(site.node);
  return norm && norm->is_centred && replace_with_norm(site, *norm);
}

bool recognize_rms_norm(RewriteSite& site) {
  const auto norm = find_spelt_norm(site.node);
  return norm && !norm->is_centred && replace_with_norm(site, *norm);
}

/// The instance norm, or the layer norm that amounts to one, whose result is `value`.
const Node* instance_norm_behind(const Value* value) {
  const Node* node = value->has_one_use() ? value->producer : nullptr;
  if (node == nullptr || node->op_type == "InstanceNormalization") return node;
  const auto* layer_norm = node->as<LayerNormalization>();
  const bool amounts_to_one = layer_norm != nullptr && node->outputs.size() == 1 &&
                              layer_norm->axis(value->rank()) == 2 && is_bare(*node);
  return amounts_to_one ? node : nullptr;
}

/// Skips what only scales by ones, or adds zeros.
Value* before_neutral_work(Value* value) {
  for (const auto& [op, neutral] : {std::pair(ScalarOp::add, 0.0), std::pair(ScalarOp::mul, 1.0)}) {
    const Node* node = private_producer(value, op);
    if (node != nullptr && is_filled_with(*node->inputs[1], neutral) &&
        node->inputs[0]->shape == value->shape) {
      value = node->inputs[0];
    }
  }
  return value;
}

Value* before_cast(Value* value) {
  const Node* cast = private_producer(value, ScalarOp::cast);
  return cast != nullptr ? cast->inputs[0] : value;
}

/// PyTorch reshapes the input so that each group is one channel, and takes an instance norm.
bool recognize_group_norm(RewriteSite& site) {
  if (!site.node.as<Reshaping>() || !site.node.size_deciding_inputs.empty()) return false;
  const Node* norm = instance_norm_behind(before_neutral_work(before_cast(site.node.inputs[0])));
  const Node* grouping = norm != nullptr ? before_cast(norm->inputs[0])->producer : nullptr;
  if (grouping == nullptr || !grouping->as<Reshaping>()) return false;
  const Value& grouped = *norm->inputs[0];
  const Value& result = *site.node.output();
  if (result.rank() < 2 || result.shape[0] != grouped.shape[0] || !site.can_express(result.shape) ||
      !can_make_scale({grouped.shape[1]}) || !can_make_scale({result.shape[1]}) ||
      !result.shape[1].is_multiple_of(grouped.shape[1].value())) {
    return site.decline("the result's channels are not whole groups");
  }
  const int64_t groups = grouped.shape[1].value();
  const Dim& channels = result.shape[1];
  NodeBuilder build = site.build_as(*norm);
  const auto* instance_norm = norm->as<GroupNormalization>();
  const auto per_channel = [&](size_t input, double neutral) -> Value* {
    if (instance_norm == nullptr) return filled(site, grouped.type, {channels}, neutral);
    const Expr list(build, norm->inputs[input]);
    return list.unsqueezed({1}).expanded({groups, channels.value() / groups}).reshaped({channels});
  };
  const float epsilon =
      instance_norm != nullptr ? instance_norm->epsilon : norm->as<LayerNormalization>()->epsilon;
  const Expr x = Expr(build, grouping->inputs[0]).reshaped(result.shape).cast(grouped.type);
  const Expr y = x.apply("GroupNormalization", {per_channel(1, 1), per_channel(2, 0)},
                         {{"num_groups", groups}, {"epsilon", epsilon}});
  return site.replace_with(y.cast(result.type));
}

/// Replaces the site's node, which multiplies the norm's result by `constant` or adds that to it.
bool fold_affine(RewriteSite& site, const Node& norm, Value* constant) {
  Value* scale = norm.inputs[1];
  Value* bias = norm.input(2);
  if (!scale->constant || (bias != nullptr && !bias->constant)) return false;
  const bool scales = applies(&site.node, ScalarOp::mul);
  NodeBuilder build = site.build_as(norm);
  if (scales) scale = build.add("Mul", {scale, constant});
  if (bias != nullptr) {
    bias = build.add(site.node.op_type, {bias, constant});
  } else if (!scales) {
    bias = constant;
  }
  return site.replace_with(build.add(norm.op_type, {norm.inputs[0], scale, bias}, norm.attributes));
}

bool fold_affine_into_layer_norm(RewriteSite& site) {
  const bool scales = applies(&site.node, ScalarOp::mul);
  if (!scales && !applies(&site.node, ScalarOp::add)) return false;
  for (const auto& [normal, constant] : either_order(site.node)) {
    const Node* norm = normal->has_one_use() ? normal->producer : nullptr;
    if (!is_row_norm(norm) || !constant->constant) continue;
    if (!scales && norm->as<RmsNormalization>()) continue;  // It has no bias.
    if (site.node.output()->shape != normal->shape ||
        (constant->shape != norm->inputs[1]->shape && product(constant->shape) != 1)) {
      return site.decline("the constant varies along axes that are not normalised");
    }
    return fold_affine(site, *norm, constant);
  }
  return false;
}

bool fold_affine_into_group_norm(RewriteSite& site) {
  if (!applies(&site.node, ScalarOp::mul) && !applies(&site.node, ScalarOp::add)) return false;
  for (const auto& [normal, constant] : either_order(site.node)) {
    const Node* norm = private_producer<GroupNormalization>(normal);
    if (norm == nullptr || !constant->constant) continue;
    if (!is_per_channel(*constant, *normal)) {
      return site.decline("the constant varies along more than the channels");
    }
    const Tensor list = converted(*constant->constant, constant->type);
    return fold_affine(site, *norm, site.build.constant(list.reshaped({list.element_count()})));
  }
  return false;
}

/// Models in 16 bits widen a norm's input and narrow its result, which a norm does by itself.
bool fold_casts_into_norm(RewriteSite& site) {
  if (!applies(&site.node, ScalarOp::cast)) return false;
  const Value* wide = site.node.inputs[0];
  const Node* norm = wide->has_one_use() ? wide->producer : nullptr;
  if (!is_row_norm(norm) || !applies(norm->inputs[0]->producer, ScalarOp::cast)) return false;
  Value* x = norm->inputs[0]->producer->inputs[0];
  if (x->type != site.node.output()->type || !fits_in_float(x->type) ||
      wide->type != DataType::float32) {
    return false;
  }
  if (!is_bare(*norm)) return site.decline("its scale or bias would lose digits");
  Value* ones = filled(site, x->type, norm->inputs[1]->shape, 1);
  return site.replace_with(site.build_as(*norm).add(norm->op_type, {x, ones}, norm->attributes));
}

}  // namespace

Rules norm_rules() {
  return {
      {"recognize-layer-norm", recognize_layer_norm},
      {"recognize-rms-norm", recognize_rms_norm},
      {"recognize-group-norm", recognize_group_norm},
      {"fold-affine-into-layer-norm", fold_affine_into_layer_norm},
      {"fold-affine-into-group-norm", fold_affine_into_group_norm},
      {"fold-casts-into-norm", fold_casts_into_norm},
  };
}

}  // namespace ingot
