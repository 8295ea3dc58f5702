// Finds the layers that can multiply quantised values in place of the numbers that they stand for.
#include <algorithm>
#include <ranges>

#include "ops/expr.h"
#include "ops/math/elementwise.h"
#include "ops/quant/quantization.h"
#include "ops/tensor/view.h"
#include "plan/lower/fusion.h"
#include "plan/lower/quantized/quantized.h"
#include "plan/steps/conv.h"

namespace ingot {
namespace {

/// Weights as int8 or FP8 quantised values with a zero point of 0.
struct QuantizedWeights {
  Value* quantized;
  /// Of each filter.
  PerChannel sums;
};

template <class Code>
std::vector<double> filter_sums(const Tensor& quantized, const Lanes& filters) {
  Ints sums(filters.length);
  const Code* code = quantized.data<Code>();
  for (int64_t outer = 0; outer < filters.outer; ++outer) {
    for (int64_t& sum : sums) {
      for (int64_t inner = 0; inner < filters.inner; ++inner) sum += *code++;
    }
  }
  return {sums.begin(), sums.end()};
}

/// Nothing if the differences from the zero points do not fit in int8.
std::optional<QuantizedWeights> centred_weights(Graph& graph, Value* quantized,
                                                const PerChannel& zero_points, size_t axis) {
  if (quantized->type == DataType::float8_e4m3fn) return QuantizedWeights{quantized, 0};
  const Tensor source = quantized->constant.value();
  const Lanes filters(source.shape(), axis);
  if (quantized->type != DataType::int8 || zero_points != 0) {
    Tensor centred(DataType::int8, source.shape());
    for (int64_t i = 0; i < source.element_count(); ++i) {
      const double code = real_at(source, i) - zero_points[i / filters.inner % filters.length];
      if (code < INT8_MIN || code > INT8_MAX) return std::nullopt;
      centred.data<int8_t>()[i] = static_cast<int8_t>(code);
    }
    quantized = graph.add_constant(centred);
  }
  return QuantizedWeights{quantized,
                          PerChannel(filter_sums<int8_t>(quantized->constant.value(), filters))};
}

Value* as_unsigned(NodeBuilder& build, Value* quantized) {
  Value* reals = cast_to(build, quantized, DataType::float32);
  return saturate(build, build.add("Add", {reals, build.scalar(DataType::float32, 128)}),
                  DataType::uint8);
}

bool is_integer_product(const Node* node) {
  return node != nullptr && (node->as<ConvInteger>() || node->as<MatMulInteger>());
}

/// The node whose result is only cast to FP32, which gives `value`.
const Node* node_behind_cast(const Value* value) {
  if (!value->has_one_use() || value->type != DataType::float32 ||
      !applies(value->producer, ScalarOp::cast) || !value->producer->inputs[0]->has_one_use()) {
    return nullptr;
  }
  return value->producer->inputs[0]->producer;
}

/// A layer's operands as quantised values.
struct Operands {
  Value* x;
  /// Nothing if only a run can tell.
  std::optional<double> zero_point;
  Value* weights;
  PerChannel weight_zero_points;
};

class LayerFormer {
 public:
  LayerFormer(Graph& graph, const Backend& backend)
      : graph_(graph), backend_(backend), is_shape_only_(find_shape_only_values(graph)) {}

  void visit(Node& node) {
    if (node.as<Conv>() || node.as<MatMul>()) return form_between_dq(node);
    for (size_t side = 0; applies(&node, ScalarOp::mul) && side < 2; ++side) {
      const Node* source = node_behind_cast(node.inputs[side]);
      Value* scale = node.inputs[1 - side];
      if (is_integer_product(source)) return form_from_integers(node, *source, scale);
      if (applies(source, ScalarOp::add) && is_integer_product(source->inputs[0]->producer) &&
          source->inputs[0]->has_one_use()) {
        return form_with_integer_bias(node, *source, scale);
      }
    }
    if (applies(&node, ScalarOp::add) || applies(&node, ScalarOp::mul)) fold_into_layer(node);
  }

 private:
  /// An 8-bit layer that lacks its bias and scale.
  struct Draft {
    Node layer;
    int64_t filters;
    /// What has been added to the input's quantised values.
    double shift;
    PerChannel weight_sums;
  };

  std::optional<Draft> draft_like(const Node& model, const Operands& quantized,
                                  NodeBuilder& build) {
    if (model.origin.exemption == Exemption::fp32) return std::nullopt;
    Node layer = model;
    layer.inputs = {quantized.x, quantized.weights};
    if (!is_weighted_layer(layer)) return std::nullopt;
    const bool flips = quantized.x->type == DataType::int8 && backend_.needs_unsigned_activations();
    const double shift = flips ? 128 : 0;
    ConvDesc desc = describe_layer(layer);
    if (desc.is_padded()) {
      if (!quantized.zero_point) return std::nullopt;
      desc.padding = static_cast<int>(*quantized.zero_point + shift);
    }
    if (!sums_fit_in_32_bits(desc) ||
        !backend_.runs_in_8_bits(desc, flips ? DataType::uint8 : quantized.x->type)) {
      return std::nullopt;
    }
    const auto centred = centred_weights(graph_, quantized.weights, quantized.weight_zero_points,
                                         model.as<Conv>() ? 0 : 1);
    if (!centred) return std::nullopt;
    layer.inputs = {flips ? as_unsigned(build, quantized.x) : quantized.x, centred->quantized,
                    nullptr, nullptr, build.scalar(DataType::int32, desc.padding)};
    layer.outputs.clear();
    return Draft{std::move(layer), desc.filters, shift, centred->sums};
  }

  void complete(Draft draft, Value* bias, Value* scale, Node& replaced) {
    draft.layer.inputs[Conv::bias_input] = bias;
    draft.layer.inputs[layer_scale_input] = scale;
    const ValueInfo result{replaced.output()->type, replaced.output()->shape};
    replace_node(graph_, replaced,
                 graph_.insert(std::move(draft.layer), {result}, &replaced).output());
  }

  void form_between_dq(Node& node) {
    std::vector<const Node*> reshapes;
    const Node* input = node.inputs[0]->producer;
    for (; input != nullptr && input->as<Reshaping>(); input = input->inputs[0]->producer) {
      if (!input->size_deciding_inputs.empty()) return;
      reshapes.push_back(input);
    }
    const Node* weights = node.inputs[1]->producer;
    if (!dequantizes(input) || !dequantizes(weights)) return;
    const auto x = Encoding::of(input);
    const auto w = Encoding::of(weights);
    const Value* bias = node.input(Conv::bias_input);
    if (!x || !w || !x->is_per_tensor() ||
        (!w->is_per_tensor() && w->axis != (node.as<Conv>() ? 0 : 1)) ||
        is_floating(x->type) != is_floating(w->type) || (bias != nullptr && !bias->constant) ||
        is_shape_only_[node.inputs[0]->id]) {
      return;
    }
    NodeBuilder build(graph_, &node, node.origin);
    Value* quantized = input->inputs[0];
    for (const Node* reshape : std::views::reverse(reshapes)) {
      std::vector<Value*> inputs = reshape->inputs;
      inputs[0] = quantized;
      quantized = build.add(reshape->op_type, inputs, reshape->attributes);
    }
    auto draft =
        draft_like(node, {quantized, x->zero_points[0], weights->inputs[0], w->zero_points}, build);
    if (!draft) {
      if (!reshapes.empty()) graph_.remove_if_unused(*quantized->producer);
      return;
    }
    const PerChannel scales = x->scales * w->scales;
    const PerChannel biases = (bias != nullptr ? PerChannel::of(*bias->constant) : 0) -
                              (x->zero_points + draft->shift) * draft->weight_sums * scales;
    complete(*draft, build.constant(biases.as_list(draft->filters)),
             build.constant(scales.as_list(draft->filters)), node);
  }

  /// Dynamic quantisation writes a layer as Cast(product of integers) * scale, where the scale and
  /// the input's zero point are found in each run. If that is no 8-bit layer, it runs wide, unless
  /// the back end has a plain product of integers for it.
  void form_from_integers(Node& node, const Node& product, Value* scale) {
    Value* x = product.inputs[0];
    Value* weights = product.inputs[1];
    Value* zero_point = product.input(2);
    const Value* weight_zero_points = product.input(3);
    const bool is_conv = product.as<ConvInteger>() != nullptr;
    const size_t axis = is_conv ? 1 : product.output()->shape.size() - 1;
    if (!weights->constant || (!is_conv && weights->rank() != 2) || is_shape_only_[x->id] ||
        (zero_point != nullptr && ingot::product(zero_point->shape) != 1) ||
        (weight_zero_points != nullptr &&
         (!weight_zero_points->constant || weight_zero_points->rank() > 1)) ||
        node.output()->shape != product.output()->shape) {
      return;
    }
    NodeBuilder build(graph_, &node, product.origin);
    const int64_t filters = product.output()->shape[axis].value();
    Value* offset = zero_point == nullptr
                        ? build.scalar(DataType::float32, 0)
                        : build.add("Reshape", {cast_to(build, zero_point, DataType::float32),
                                                build.integers({})});
    const PerChannel weight_offsets =
        weight_zero_points != nullptr ? PerChannel::of(*weight_zero_points->constant) : 0;
    const Encoding unscaled{weights->type, DataType::float32, 1, weight_offsets, is_conv ? 0U : 1U};
    Value* centred = build.add("Sub", {cast_to(build, x, DataType::float32), offset});
    Node& wide = *build
                      .add(is_conv ? "Conv" : "MatMul",
                           {centred, unscaled.dequantize(build, weights)}, product.attributes)
                      ->producer;
    const Value* given_scale = scale;
    const bool is_one_number = ingot::product(scale->shape) == 1;
    std::optional<Draft> draft;
    if (is_one_number || is_per_filter(*scale, wide)) {
      draft = draft_like(wide, {x, offset->known_scalar(), weights, weight_offsets}, build);
      Shape spread(wide.output()->rank() - axis, 1);
      spread[0] = filters;
      scale = build.add(
          "Mul", {scale, build.constant(filled_tensor(DataType::float32, evaluate(spread), 1))});
    }
    if (!draft && !is_conv && backend_.multiplies_integers()) {
      if (scale != given_scale) graph_.remove_if_unused(*scale->producer);
      graph_.remove_if_unused(wide);
      return;
    }
    if (!draft) return replace_node(graph_, node, build.add("Mul", {wide.output(), scale}));
    scale = build.add("Reshape", {scale, build.integers({filters})});
    if (draft->shift != 0) {
      offset = build.add("Add", {offset, build.scalar(DataType::float32, draft->shift)});
    }
    Value* sums = build.constant((draft->weight_sums * -1).as_list(filters));
    complete(*draft, build.add("Mul", {build.add("Mul", {offset, sums}), scale}), scale, node);
    graph_.remove_if_unused(wide);
  }

  /// Some quantisers write Cast(product + bias) * scale. The bias is then scaled apart.
  void form_with_integer_bias(Node& node, const Node& sum, Value* scale) {
    NodeBuilder build(graph_, &node, node.origin);
    const auto scaled = [&](Value* integers) {
      return Expr(build, integers).cast(DataType::float32) * Expr(build, scale);
    };
    const Expr bias = scaled(sum.inputs[1]);
    const Expr product = scaled(sum.inputs[0]);
    replace_node(graph_, node, product + bias);
    visit(*product->producer);
  }

  void fold_into_layer(Node& node) {
    for (size_t side = 0; side < 2; ++side) {
      Value* result = node.inputs[side];
      Node* layer = result->producer;
      if (!is_8_bit_layer(layer) || !result->has_one_use()) continue;
      const auto numbers =
          PerChannel::along(*node.inputs[1 - side], result->shape, filter_axis(*layer));
      if (!numbers) continue;
      const bool adds = applies(&node, ScalarOp::add);
      rescale_layer(graph_, *layer, adds ? 1 : *numbers, adds ? *numbers : 0);
      return replace_node(graph_, node, result);
    }
  }

  Graph& graph_;
  const Backend& backend_;
  std::vector<bool> is_shape_only_;
};

}  // namespace

void form_8_bit_layers(Graph& graph, const Backend& backend) {
  LayerFormer former(graph, backend);
  for_each_node(graph, [&](Node& node) { former.visit(node); });
}

}  // namespace ingot
