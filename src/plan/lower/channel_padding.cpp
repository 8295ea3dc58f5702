#include "plan/lower/channel_padding.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "ops/expr.h"
#include "ops/math/elementwise.h"
#include "ops/nn/resize.h"
#include "plan/lower/fusion.h"
#include "plan/lower/quantized/quantized.h"

namespace ingot {
namespace {

enum class Filling { zeros, last_channel };

Tensor padded_along(const Tensor& tensor, size_t axis, Filling filling) {
  const Lanes lanes(tensor.shape(), axis);
  Ints shape = tensor.shape();
  shape[axis] = round_up(lanes.length, vector_elements);
  Tensor result(tensor.type(), shape);
  const size_t bytes = lanes.inner * element_bytes(tensor.type());
  char* to = result.data<char>();
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    const char* from = tensor.data<char>() + outer * lanes.length * bytes;
    to = std::copy_n(from, lanes.length * bytes, to);
    for (int64_t channel = lanes.length; channel < shape[axis]; ++channel) {
      to = filling == Filling::zeros ? std::fill_n(to, bytes, 0)
                                     : std::copy_n(from + (lanes.length - 1) * bytes, bytes, to);
    }
  }
  return result;
}

bool is_float_layer(const Node& node) {
  const Value* bias = node.input(Conv::bias_input);
  return is_weighted_layer(node) && !is_8_bit_layer(&node) && (bias == nullptr || bias->constant);
}

/// Whether each of its filters reads all the channels.
bool is_dense_layer(const Node& node) {
  return is_float_layer(node) && describe_layer(node).groups == 1;
}

/// The operand's axis that broadcasts to `axis` of the node's result, unless nothing varies there.
std::optional<size_t> varying_axis(const Value& operand, const Node& node, size_t axis) {
  const size_t missing = node.output()->shape.size() - operand.shape.size();
  if (axis < missing || operand.shape[axis - missing] == 1) return std::nullopt;
  return axis - missing;
}

class ChannelPadder {
 public:
  explicit ChannelPadder(Graph& graph) : graph_(graph) {}

  void run() {
    const std::vector<bool> is_shape_only = find_shape_only_values(graph_);
    for (const Node& node : graph_.nodes()) {
      if (is_shape_only[node.output()->id]) continue;
      if (const auto axis = paddable_axis(node)) axes_[node.output()] = *axis;
    }
    for (const Node& node : std::views::reverse(graph_.nodes())) find_wanted(node);
    for_each_node(graph_, [&](Node& node) {
      if (wanted_.contains(node.output()) || reads_padded_channels(node)) widen(node);
    });
  }

 private:
  bool has_channels_along(const Value* value, size_t axis) const {
    const auto found = axes_.find(value);
    return found != axes_.end() && found->second == axis;
  }

  bool reads_padded_channels(const Node& node) const {
    return is_dense_layer(node) && has_channels_along(node.inputs[0], filter_axis(node));
  }

  bool takes_wide_part(const Node& node) const {
    if (node.op_type != "Slice" && node.op_type != "Split") return false;
    const auto axis = axes_.find(node.inputs[0]);
    if (axis == axes_.end()) return false;
    const Dim& part = node.output()->shape[axis->second];
    return part != 0 && part.is_multiple_of(vector_elements);
  }

  /// The axis of the channels, if they are not whole vectors and the node could make them so.
  std::optional<size_t> paddable_axis(const Node& node) const {
    if (is_dense_layer(node)) {
      const int64_t filters = describe_layer(node).filters;
      // A single channel may be broadcast.
      if (filters == 1 || filters % vector_elements == 0) return std::nullopt;
      return filter_axis(node);
    }
    if (node.as<Elementwise>()) return elementwise_axis(node);
    const Value* scales = node.as<Resize>() ? node.input(Resize::scales_input) : nullptr;
    const bool resizes_image = scales != nullptr && scales->constant &&
                               scales->constant->element_count() == node.output()->rank() &&
                               node.output()->rank() > 2 && real_at(*scales->constant, 1) == 1 &&
                               !node.attributes.contains("axes") &&
                               node.input(Resize::roi_input) == nullptr;
    const bool keeps_channels_apart = resizes_image ||
                                      (node.as<Pool>() && node.outputs.size() == 1) ||
                                      (is_float_layer(node) && describe_layer(node).is_depthwise());
    if (keeps_channels_apart && has_channels_along(node.inputs[0], 1)) return 1;
    return std::nullopt;
  }

  std::optional<size_t> elementwise_axis(const Node& node) const {
    const auto lead = std::ranges::find_if(node.inputs, [&](const Value* input) {
      return axes_.contains(input) && input->rank() == node.output()->rank();
    });
    if (lead == node.inputs.end() || has_sub_byte_or_fp8_type(node)) return std::nullopt;
    const size_t axis = axes_.at(*lead);
    const bool all_follow = std::ranges::all_of(node.inputs, [&](const Value* input) {
      const auto own = varying_axis(*input, node, axis);
      return own ? input->constant || has_channels_along(input, *own) : !axes_.contains(input);
    });
    return all_follow ? std::optional(axis) : std::nullopt;
  }

  /// Padding pays on the way to a layer, and where it aligns the parts of a wide tensor.
  void find_wanted(const Node& node) {
    if (reads_padded_channels(node) || takes_wide_part(node)) wanted_.insert(node.inputs[0]);
    if (!wanted_.contains(node.output()) || is_dense_layer(node)) return;
    for (const Value* input : node.inputs) {
      if (axes_.contains(input)) wanted_.insert(input);
    }
  }

  Value* padded_constant(const Value* constant, size_t axis, Filling filling) {
    Value* padded = graph_.add_constant(padded_along(constant->constant.value(), axis, filling));
    padded->type = constant->type;
    return padded;
  }

  void widen_layer(const Node& layer, std::vector<Value*>& inputs, Attributes& attributes) {
    const bool is_conv = layer.as<Conv>() != nullptr;
    if (reads_padded_channels(layer)) {
      inputs[1] = padded_constant(inputs[1], is_conv ? 1 : 0, Filling::zeros);
    }
    if (wanted_.contains(layer.output())) {
      inputs[1] = padded_constant(inputs[1], is_conv ? 0 : 1, Filling::last_channel);
      if (const Value* bias = layer.input(Conv::bias_input)) {
        inputs[Conv::bias_input] = padded_constant(bias, 0, Filling::last_channel);
      }
    }
    if (!is_dense_layer(layer)) attributes["group"] = inputs[1]->shape[0].value();
  }

  void widen(Node& node) {
    std::vector<Value*> inputs = node.inputs;
    Attributes attributes = node.attributes;
    for (Value*& input : inputs) {
      if (wide_.contains(input) && (!is_dense_layer(node) || reads_padded_channels(node))) {
        input = wide_.at(input);
      } else if (node.as<Elementwise>() && input->constant) {
        const auto axis = varying_axis(*input, node, axes_.at(node.output()));
        if (axis) input = padded_constant(input, *axis, Filling::last_channel);
      }
    }
    if (is_float_layer(node)) widen_layer(node, inputs, attributes);
    NodeBuilder build(graph_, &node, node.origin);
    const Expr result(build, build.add(node.op_type, inputs, attributes));
    if (!wanted_.contains(node.output())) return replace_node(graph_, node, result);

    const size_t axis = axes_.at(node.output());
    Value* narrow = result.sliced(static_cast<int64_t>(axis), 0, node.output()->shape[axis]);
    axes_[narrow] = axis;
    wide_[narrow] = result;
    replace_node(graph_, node, narrow);
  }

  Graph& graph_;
  /// The values that could be padded, with the axis of their channels.
  std::unordered_map<const Value*, size_t> axes_;
  std::unordered_set<const Value*> wanted_;
  /// By the slice that has replaced a value.
  std::unordered_map<const Value*, Value*> wide_;
};

}  // namespace

void pad_channels(Graph& graph) { ChannelPadder(graph).run(); }

}  // namespace ingot
