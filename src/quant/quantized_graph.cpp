// Writes a recipe into a graph, as Q and DQ nodes.
#include <algorithm>

#include "ops/expr.h"
#include "ops/math/elementwise.h"
#include "quant/graph_copy.h"
#include "quant/layers.h"
#include "quant/weight_only.h"

namespace ingot::quant {
namespace {

class RecipeWriter {
 public:
  RecipeWriter(const Graph& graph, const Layers& layers, const Recipe& recipe)
      : graph_(graph),
        layers_(layers),
        recipe_(recipe),
        copy_(graph),
        decoded_(layers.activations.size()) {
    for (size_t i = 0; i < layers.all.size(); ++i) {
      if (recipe[i] == Rung::eight_bits) {
        low_precision_layers_[layers.all[i].node] = &layers.all[i];
      } else if (recipe[i] != Rung::wide) {
        middle_layers_[layers.all[i].node] = i;
      }
    }
    for (size_t i = 0; i < layers.activations.size(); ++i) {
      if (is_used(layers.activations[i])) used_tensors_.emplace(layers.activations[i].value, i);
    }
  }

  Graph write() {
    for (const Value* input : graph_.inputs()) encode(input);
    for (const Node& node : graph_.nodes()) {
      if (const auto found = low_precision_layers_.find(&node);
          found != low_precision_layers_.end()) {
        add_layer(*found->second);
      } else if (const auto middle = middle_layers_.find(&node); middle != middle_layers_.end()) {
        add_middle_layer(layers_.all[middle->second], recipe_[middle->second]);
      } else {
        copy_.add(node, copy_.inputs_of(node));
      }
      for (const Value* output : node.outputs) encode(output);
    }
    return copy_.finish();
  }

 private:
  bool is_used(const QuantizedTensor& activation) const {
    const auto is_low_precision = [&](size_t layer) { return recipe_[layer] == Rung::eight_bits; };
    if (activation.range == 0) return false;
    if (activation.readers.empty())
      return std::ranges::all_of(activation.partners, is_low_precision);
    return std::ranges::any_of(activation.readers, is_low_precision);
  }

  /// Between convolutions, residuals read the quantised values too, so that no high-precision copy
  /// is stored. A transformer's residuals stay in high precision: they carry outliers that 8 bits
  /// cannot hold.
  bool serves_all_uses(const QuantizedTensor& activation) const {
    const auto can_take_quantized = [&](const Node* user) {
      return user->as<Elementwise>() || (low_precision_layers_.contains(user) && user->as<Conv>());
    };
    return !activation.value->is_output &&
           std::ranges::all_of(activation.value->consumers, can_take_quantized);
  }

  void encode(const Value* value) {
    Value* high_precision = nullptr;
    for (auto [entry, end] = used_tensors_.equal_range(value); entry != end; ++entry) {
      if (high_precision == nullptr) high_precision = copy_[value];
      const QuantizedTensor& activation = layers_.activations[entry->second];
      const Layer& served =
          layers_.all[activation.readers.empty() ? activation.partners[0] : activation.readers[0]];
      NodeBuilder build(copy_.graph, nullptr,
                        {text("{}{}", served.names[0], conversion_suffix), "QuantizeLinear"});
      Encoding by_channel = activation.encoding;
      by_channel.scales = activation.encoding.scales * activation.factors;
      if (!by_channel.is_per_tensor()) by_channel.axis = activation.axis;
      Value* quantized = by_channel.quantize(build, high_precision);
      if (!activation.readers.empty())
        decoded_[entry->second] = activation.encoding.dequantize(build, quantized);
      if (value->consumers.size() > activation.readers.size() && serves_all_uses(activation)) {
        copy_.replace(value, by_channel.dequantize(build, quantized));
      }
    }
  }

  void add_layer(const Layer& layer) {
    const Node& node = *layer.node;
    NodeBuilder build(copy_.graph, nullptr, node.origin);
    // Ahead of the layer, whose epilogue can then add it.
    Value* outliers = product_of_wide_channels(layer, build);
    std::vector<Value*> inputs{decoded_[layer.activation],
                               layer.encoding.dequantize(build, build.constant(layer.quantized))};
    PerChannel bias(layer.bias_corrections);
    if (const Value* given = node.input(Conv::bias_input)) {
      bias = bias + PerChannel::of(given->constant.value());
    }
    Value* list = build.constant(bias.as_list(std::ssize(layer.bias_corrections)));
    if (node.as<Conv>()) inputs.push_back(list);
    copy_.add(node, inputs);
    if (!node.as<Conv>() && bias != 0) {
      copy_.replace(node.output(), build.add("Add", {copy_[node.output()], list}));
    }
    if (outliers != nullptr) {
      copy_.replace(node.output(), build.add("Add", {copy_[node.output()], outliers}));
    }
  }

  void add_middle_layer(const Layer& layer, Rung rung) {
    const Node& node = *layer.node;
    NodeBuilder build(copy_.graph, nullptr, node.origin);
    const Tensor& weights = node.inputs[1]->constant.value();
    std::vector<Value*> inputs{copy_[node.inputs[0]]};
    if (rung == Rung::bf16) {
      inputs.push_back(copy_.graph.add_constant(weights));
      if (const Value* bias = node.input(Conv::bias_input)) inputs.push_back(copy_[bias]);
      copy_.add(node, inputs);
      // As in a BF16 engine, the graph keeps its type, and only the stored numbers are narrow.
      inputs[1]->constant = converted(weights, DataType::bfloat16);
      return;
    }
    for (const Tensor& part : layer.blocks) inputs.push_back(build.constant(part));
    copy_.replace(node.output(), build.add(BlockQuantizedMatMul::op_type, inputs,
                                           block_format(weights, 8).attributes()));
  }

  Value* product_of_wide_channels(const Layer& layer, NodeBuilder& build) {
    const QuantizedTensor& activation = layers_.activations[layer.activation];
    const Ints& channels = activation.wide_channels;
    if (channels.empty()) return nullptr;
    const Tensor& weights = layer.node->inputs[1]->constant.value();
    const int64_t filters = weights.shape()[1];
    Tensor rows(DataType::float32, {std::ssize(channels), filters});
    auto* next = rows.data<float>();
    for (const int64_t channel : channels) {
      next = std::copy_n(weights.data<float>() + channel * filters, filters, next);
    }
    const Expr x(build, copy_[activation.value]);
    return x.gathered(build.integers(Shape(channels.begin(), channels.end())), x->rank() - 1)
        .apply("MatMul", {build.constant(rows)});
  }

  const Graph& graph_;
  const Layers& layers_;
  const Recipe& recipe_;
  GraphCopy copy_;
  std::map<const Node*, const Layer*> low_precision_layers_;
  std::map<const Node*, size_t> middle_layers_;
  std::multimap<const Value*, size_t> used_tensors_;
  /// By site: what its readers take.
  std::vector<Value*> decoded_;
};

}  // namespace

Graph quantized_graph(const Graph& graph, const Layers& layers, const Recipe& recipe) {
  return RecipeWriter(graph, layers, recipe).write();
}

}  // namespace ingot::quant
