// Rewrites that fold neighbours into convolutions and into products with constant weights.
#include <algorithm>
#include <cmath>

#include "ops/math/matrix.h"
#include "ops/nn/window.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/view.h"
#include "rewrite/block_weights.h"
#include "rewrite/layer_rules.h"
#include "rewrite/views.h"
#include "rewrite/weight_magnitude.h"

namespace ingot {
namespace {

bool has_constant_weights(const Node* node) {
  if (node == nullptr || !(node->as<Conv>() || node->as<MatMul>())) return false;
  const Value* weights = node->inputs[1];
  const Value* bias = node->input(Conv::bias_input);
  return weights->constant && is_floating(weights->type) && (bias == nullptr || bias->constant) &&
         (node->as<Conv>() || weights->rank() == 2);
}

size_t channel_axis(const Node& layer) {
  return layer.as<Conv>() ? 1 : layer.output()->shape.size() - 1;
}

/// One number for each of the layer's output channels, if `value` varies along no other axis.
std::optional<Tensor> per_channel(const Value* value, const Node& layer) {
  const Shape& output = layer.output()->shape;
  if (!value->constant || value->shape.size() > output.size()) return std::nullopt;
  const size_t axis = channel_axis(layer);
  for (size_t i = 0; i < value->shape.size(); ++i) {
    const bool is_channel = i + output.size() - value->shape.size() == axis;
    if (value->shape[i] != 1 && !(is_channel && value->shape[i] == output[axis])) return {};
  }
  Tensor list(value->type, {output[axis].value()});
  copy_strided(*value->constant, 0, {value->constant->element_count() == 1 ? 0 : 1}, list);
  return list;
}

Tensor scaled_along(const Tensor& weights, size_t axis, const Tensor& factors) {
  Tensor result(weights.type(), weights.shape());
  const Lanes lanes(weights.shape(), axis);
  for (int64_t run = 0; run < lanes.outer * lanes.length; ++run) {
    const double factor = real_at(factors, run % lanes.length);
    for (int64_t i = run * lanes.inner; i < (run + 1) * lanes.inner; ++i) {
      set_real(result, i, real_at(weights, i) * factor);
    }
  }
  return result;
}

/// A convolution or product with constant weights, and its bias. A MatMul's bias is an Add.
struct Layer {
  static std::optional<Layer> ending_in(const Value* value) {
    if (const Node* add = private_producer(value, ScalarOp::add)) {
      for (const auto& [sum, addend] : either_order(*add)) {
        const Node* matmul = private_producer<MatMul>(sum);
        if (!has_constant_weights(matmul)) continue;
        if (const auto bias = per_channel(addend, *matmul)) return Layer{matmul, bias};
      }
    }
    const Node* node = value->producer;
    if (!value->has_one_use() || !has_constant_weights(node)) return std::nullopt;
    const Value* bias = node->input(Conv::bias_input);
    return Layer{node, bias != nullptr ? bias->constant : std::nullopt};
  }

  Value* rebuild(RewriteSite& site, Value* weights, Value* new_bias) const {
    NodeBuilder build = site.build_as(*node);
    if (node->as<Conv>()) {
      return build.add("Conv", {node->inputs[0], weights, new_bias}, node->attributes);
    }
    Value* product = build.add("MatMul", {node->inputs[0], weights});
    return new_bias != nullptr ? build.add("Add", {product, new_bias}) : product;
  }

  const Node* node;
  std::optional<Tensor> bias;
};

/// With `fold-bias`, this removes BatchNormalization, which the importer turns into Mul and Add.
bool fold_scale_into_weights(RewriteSite& site) {
  if (!applies(&site.node, ScalarOp::mul)) return false;
  for (const auto& [result, scale] : either_order(site.node)) {
    const auto layer = scale->constant ? Layer::ending_in(result) : std::nullopt;
    if (!layer) continue;
    const auto factors = per_channel(scale, *layer->node);
    if (!factors) return site.decline("the scale varies along more than the channels");
    const Tensor weights = scaled_along(layer->node->inputs[1]->constant.value(),
                                        layer->node->as<Conv>() ? 0 : 1, *factors);
    const double peak = largest_magnitude(weights);
    if (std::isinf(peak)) return site.decline("the scaled weights would not be finite");
    const Tensor& unscaled = layer->node->inputs[1]->constant.value();
    if ((are_tiny(weights) && !are_tiny(unscaled)) ||
        (peak > largest_half && largest_magnitude(unscaled) <= largest_half)) {
      return site.decline("the scaled weights would leave FP16's range");
    }
    Value* bias =
        layer->bias ? site.build.constant(scaled_along(*layer->bias, 0, *factors)) : nullptr;
    return site.replace_with(layer->rebuild(site, site.build.constant(weights), bias));
  }
  return false;
}

bool fold_bias(RewriteSite& site) {
  if (!applies(&site.node, ScalarOp::add)) return false;
  for (const auto& [result, addend] : either_order(site.node)) {
    const auto layer = addend->constant ? Layer::ending_in(result) : std::nullopt;
    if (!layer || (layer->node->as<MatMul>() && !layer->bias)) continue;
    const auto offsets = per_channel(addend, *layer->node);
    if (!offsets) return site.decline("the constant varies along more than the channels");
    Value* bias = site.build.constant(*offsets);
    if (layer->bias) bias = site.build.add("Add", {site.build.constant(*layer->bias), bias});
    return site.replace_with(layer->rebuild(site, layer->node->inputs[1], bias));
  }
  return false;
}

/// Conv pads with zeros, so it can absorb only a Pad that does too.
bool fold_pad_into_conv(RewriteSite& site) {
  const Node& node = site.node;
  const Node* pad = node.as<Conv>() ? private_producer<Pad>(node.inputs[0]) : nullptr;
  if (pad == nullptr) return false;
  const Value* fill = pad->input(Pad::fill_input);
  if (pad->as<Pad>()->mode != Pad::Mode::constant || (fill && fill->known_scalar() != 0.0)) {
    return site.decline("the fill is not constant zero");
  }
  const auto amounts = Pad::amounts(InputInfos(pad->inputs));
  if (!amounts || !is_static(amounts->before) || !is_static(amounts->after)) {
    return site.decline("the amounts are dynamic");
  }
  const Ints before = evaluate(amounts->before);
  const Ints after = evaluate(amounts->after);
  if (std::ranges::min(before) < 0 || std::ranges::min(after) < 0 ||
      before[0] + before[1] + after[0] + after[1] != 0) {
    return site.decline("it crops, or pads the batch or the channels");
  }
  const auto axes = node.as<Conv>()->axes(node.inputs[0]->shape, node.inputs[1]->shape);
  Shape pads(2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    pads[i] = axes[i].pad_before + before[2 + i];
    pads[axes.size() + i] = axes[i].pad_after + after[2 + i];
  }
  if (!is_static(pads)) return site.decline("the convolution's own padding is dynamic");
  Attributes attributes = node.attributes;
  attributes.erase("auto_pad");
  attributes["pads"] = evaluate(pads);
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  return site.replace_with(site.build.add("Conv", inputs, attributes));
}

/// A product with constant weights, the Add of its bias if it has one, and what they give.
struct Projection {
  /// Only results that are merely rearranged next count: other work would no longer fit in the
  /// epilogue of a merged product.
  static std::optional<Projection> starting_with(const Node* layer) {
    if (!is_linear_layer(layer) || !layer->output()->has_one_use()) return std::nullopt;
    Projection found{layer, layer->output()};
    const Node* next = found.result->consumers[0];
    if (applies(next, ScalarOp::add)) {
      found.bias = per_channel(next->inputs[next->inputs[0] == found.result ? 1 : 0], *layer);
      found.result = next->output();
      if (!found.bias) return std::nullopt;
    }
    const auto& users = found.result->consumers;
    const auto rearranges = [](const Node* user) { return user->as<ViewOperator>() != nullptr; };
    if (found.result->is_output || users.empty() || !std::ranges::all_of(users, rearranges)) {
      return std::nullopt;
    }
    return found;
  }

  const Node* layer;
  Value* result;
  std::optional<Tensor> bias;
};

/// Q, K and V become one wider product.
bool merge_parallel_matmuls(RewriteSite& site) {
  const Node& node = site.node;
  if (!Projection::starting_with(&node)) return false;
  Value* x = node.inputs[0];
  std::vector<Projection> parts;
  for (const Node* sibling : x->consumers) {
    const bool is_alike = node.as<MatMul>() ? sibling->as<MatMul>() != nullptr
                                            : have_same_block_format(node, *sibling);
    const auto part = is_alike ? Projection::starting_with(sibling) : std::nullopt;
    if (!part || sibling->inputs[0] != x) continue;
    // The merged nodes go ahead of this one, so it must be the first of them.
    if (sibling != &node && site.comes_earlier(sibling)) return false;
    parts.push_back(*part);
  }
  if (parts.size() < 2) return false;

  NodeBuilder& build = site.build;
  std::vector<const Node*> layers;
  std::vector<Value*> weights;
  Shape widths;
  for (const Projection& part : parts) {
    layers.push_back(part.layer);
    weights.push_back(part.layer->inputs[1]);
    widths.push_back(part.result->shape.back());
  }
  const Attributes last_axis{{"axis", int64_t{-1}}};
  Value* merged = node.as<MatMul>()
                      ? build.add("MatMul", {x, build.add("Concat", weights, last_axis)})
                      : merged_block_quantized_matmul(build, layers);
  if (std::ranges::any_of(parts, [](const Projection& part) { return part.bias.has_value(); })) {
    std::vector<Value*> biases;
    for (const Projection& part : parts) {
      const Ints shape{part.result->shape.back().value()};
      biases.push_back(build.constant(part.bias.value_or(filled_tensor(x->type, shape, 0))));
    }
    merged = build.add("Add", {merged, build.add("Concat", biases, last_axis)});
  }
  const Node& split =
      build.add_node("Split", {merged, build.integers(widths)}, last_axis, parts.size());
  for (size_t i = 0; i < parts.size(); ++i)
    site.graph.replace_uses(parts[i].result, split.outputs[i]);
  return true;
}

/// The first and the second half of `whole` along `axis`, if it has no other use.
std::optional<std::array<Value*, 2>> halves_of(const Value* whole, size_t axis) {
  const Strided layout = Strided::dense(whole->shape);
  const Dim half = floor_div(whole->shape[axis], 2);
  std::array<Value*, 2> halves{};
  for (const Node* user : whole->consumers) {
    for (Value* part : user->outputs) {
      const auto view = viewed_input(part) == whole ? layout_of_view(part, layout) : std::nullopt;
      const size_t side = view == layout.sliced(axis, 0, half) ? 0 : 1;
      if (halves[side] != nullptr || (side == 1 && view != layout.sliced(axis, half, half)))
        return {};
      halves[side] = part;
    }
  }
  if (whole->is_output || halves[0] == nullptr || halves[1] == nullptr) return {};
  return halves;
}

/// A gated linear unit multiplies one half of a layer's result by a function of the other. As two
/// layers, that work fits in their epilogues, and the wide result is never stored.
bool split_gated_layer(RewriteSite& site) {
  // A second layer must cost less than the pass that it saves. On an H200 it lost at 2.6 million
  // elements, and won at 19 million.
  constexpr int64_t fewest_elements = 1 << 23;
  const Node& node = site.node;
  if (!has_constant_weights(&node)) return false;
  const Value* result = node.output();
  const Value* own_bias = node.input(Conv::bias_input);
  std::optional<Tensor> bias = own_bias != nullptr ? own_bias->constant : std::nullopt;
  if (node.as<MatMul>() && result->has_one_use() && applies(result->consumers[0], ScalarOp::add)) {
    const Node& add = *result->consumers[0];
    bias = per_channel(add.inputs[add.inputs[0] == result ? 1 : 0], node);
    if (!bias) return false;
    result = add.output();
  }
  const size_t axis = channel_axis(node);
  const auto halves = halves_of(result, axis);
  const auto is_computed_with = [](const Value* half) {
    return !half->is_output && !half->consumers.empty() &&
           std::ranges::all_of(half->consumers,
                               [](const Node* user) { return user->as<Elementwise>() != nullptr; });
  };
  if (!halves || !std::ranges::all_of(*halves, is_computed_with)) return false;
  if (node.as<Conv>() && node.as<Conv>()->groups != 1) return site.decline("the layer has groups");
  if (const Dim elements = product(result->shape);
      elements.is_static() && elements.value() < fewest_elements) {
    return site.decline("the result is small");
  }
  const Expr weights(site.build, node.inputs[1]);
  const Expr biases(site.build, bias ? site.build.constant(*bias) : nullptr);
  const Dim width = (*halves)[0]->shape[axis];
  for (const int64_t side : {0, 1}) {
    const Dim start = width * side;
    const Expr own_weights = weights.sliced(node.as<Conv>() ? 0 : 1, start, start + width);
    const Expr own_biases = biases ? biases.sliced(0, start, start + width) : Expr();
    site.graph.replace_uses((*halves)[side], Layer{&node}.rebuild(site, own_weights, own_biases));
  }
  return true;
}

}  // namespace

Rules weight_rules() {
  return {
      {"fold-scale-into-weights", fold_scale_into_weights},
      {"fold-bias", fold_bias},
      {"fold-pad-into-conv", fold_pad_into_conv},
      {"merge-parallel-matmuls", merge_parallel_matmuls},
      {gated_layer_rewrite, split_gated_layer},
      {upsampling_rewrite, fold_upsampling_into_conv},
      {few_filters_rewrite, split_conv_by_columns},
  };
}

}  // namespace ingot
