// Writes a recipe into a graph, as Q and DQ nodes.
#include <algorithm>

#include "ops/math/elementwise.h"
#include "quant/graph_copy.h"
#include "quant/layers.h"

namespace ingot::quant {
namespace {

class RecipeWriter {
 public:
  RecipeWriter(const Graph& graph, const Layers& layers, const Recipe& recipe)
      : graph_(graph),
        layers_(layers),
        recipe_(recipe),
        copy_(graph),
        decoded_(layers.sites.size()) {
    for (size_t i = 0; i < layers.all.size(); ++i) {
      if (recipe[i]) narrow_layers_[layers.all[i].node] = &layers.all[i];
    }
    for (size_t i = 0; i < layers.sites.size(); ++i) {
      if (is_used(layers.sites[i])) used_sites_.emplace(layers.sites[i].value, i);
    }
  }

  Graph write() {
    for (const Value* input : graph_.inputs()) encode(input);
    for (const Node& node : graph_.nodes()) {
      if (const auto found = narrow_layers_.find(&node); found != narrow_layers_.end()) {
        add_layer(*found->second);
      } else {
        copy_.add(node, copy_.inputs_of(node));
      }
      for (const Value* output : node.outputs) encode(output);
    }
    return copy_.finish();
  }

 private:
  bool is_used(const Site& site) const {
    const auto is_narrow = [&](size_t layer) { return bool{recipe_[layer]}; };
    if (site.range == 0) return false;
    if (site.readers.empty()) return std::ranges::all_of(site.partners, is_narrow);
    return std::ranges::any_of(site.readers, is_narrow);
  }

  /// Between convolutions, residuals read the codes too, so that no wide copy is stored. A
  /// transformer's residuals stay wide: they carry outliers that 8 bits cannot hold.
  bool serves_all_uses(const Site& site) const {
    const auto can_take_codes = [&](const Node* user) {
      return user->as<Elementwise>() || (narrow_layers_.contains(user) && user->as<Conv>());
    };
    return !site.value->is_output && std::ranges::all_of(site.value->consumers, can_take_codes);
  }

  void encode(const Value* value) {
    Value* wide = nullptr;
    for (auto [entry, end] = used_sites_.equal_range(value); entry != end; ++entry) {
      if (wide == nullptr) wide = copy_[value];
      const Site& site = layers_.sites[entry->second];
      const Layer& served = layers_.all[site.readers.empty() ? site.partners[0] : site.readers[0]];
      NodeBuilder build(copy_.graph, nullptr,
                        {text("{}{}", served.names[0], conversion_suffix), "QuantizeLinear"});
      Encoding by_channel = site.encoding;
      by_channel.scales = site.encoding.scales * site.factors;
      if (!by_channel.is_per_tensor()) by_channel.axis = site.axis;
      Value* codes = by_channel.quantize(build, wide);
      if (!site.readers.empty()) decoded_[entry->second] = site.encoding.dequantize(build, codes);
      if (value->consumers.size() > site.readers.size() && serves_all_uses(site)) {
        copy_.replace(value, by_channel.dequantize(build, codes));
      }
    }
  }

  void add_layer(const Layer& layer) {
    const Node& node = *layer.node;
    NodeBuilder build(copy_.graph, nullptr, node.origin);
    std::vector<Value*> inputs{decoded_[layer.site],
                               layer.encoding.dequantize(build, build.constant(layer.codes))};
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
  }

  const Graph& graph_;
  const Layers& layers_;
  const Recipe& recipe_;
  GraphCopy copy_;
  std::map<const Node*, const Layer*> narrow_layers_;
  std::multimap<const Value*, size_t> used_sites_;
  /// By site: what its readers take.
  std::vector<Value*> decoded_;
};

}  // namespace

Graph quantized_graph(const Graph& graph, const Layers& layers, const Recipe& recipe) {
  return RecipeWriter(graph, layers, recipe).write();
}

}  // namespace ingot::quant
