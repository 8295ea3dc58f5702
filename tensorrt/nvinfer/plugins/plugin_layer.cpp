#include "nvinfer/plugins/plugin_layer.h"

#include <algorithm>

#include "core/layer_kind.h"
#include "nvinfer/plugins/adapter.h"

namespace ingot::tensorrt {
namespace {

/// A constant of a network with an implicit batch has a batch of 1, but plugins read a whole one.
void repeat_over_batch(LayerCall& call, Values& inputs, std::vector<PluginTensor>& tensors) {
  const auto batched =
      std::ranges::find_if(tensors, [](const auto& tensor) { return tensor.shape[0] != 1; });
  if (batched == tensors.end()) return;
  const PluginTensor& like = *batched;
  const Value batch = call.sizes_of(inputs[batched - tensors.begin()], 0, 1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    PluginTensor& tensor = tensors[i];
    if (tensor.shape[0] != 1) continue;
    const Value ones = call.integers(Sizes(tensor.shape.size() - 1, 1));
    inputs[i] = call.add("Expand", {inputs[i], call.join({batch, ones})});
    tensor.shape[0] = like.shape[0];
    for (const auto member : {&ShapeRange::min, &ShapeRange::opt, &ShapeRange::max}) {
      (tensor.range.*member)[0] = (like.range.*member)[0];
    }
  }
}

class PluginLayer final : public LayerPlugin {
 public:
  explicit PluginLayer(std::unique_ptr<PluginObject> plugin) : plugin_(std::move(plugin)) {}

  size_t output_count() const override { return plugin_->output_count(); }

  Values translate(LayerCall& call) const override {
    try {
      return add_to(call);
    } catch (const Error& error) {
      refuse(plugin_->identity(), ": ", error.what());
    }
  }

 private:
  /// As TensorRT does, it configures a clone and stores what that serialises.
  Values add_to(LayerCall& call) const {
    Values inputs;
    std::vector<PluginTensor> tensors;
    for (size_t i = 0; i < call.input_count(); ++i) {
      const Value input = inputs.emplace_back(call.input(i));
      tensors.push_back(
          {call.type(input), call.shape(input), call.translation.range_of(*call.layer.inputs[i])});
    }
    if (call.batch_axes > 0) repeat_over_batch(call, inputs, tensors);
    const std::shared_ptr<PluginObject> plugin = plugin_->clone();
    const auto [real_type, formulas, chosen] = choose_types(*plugin, tensors);
    for (Value& input : inputs) {
      if (is_real(call.type(input))) input = call.cast(input, real_type);
    }
    Network::Attributes fields{{"shapes", formulas.encode()}};
    if (call.translation.is_for_build()) {
      const auto is_unbounded = [](const PluginTensor& tensor) {
        return is_dynamic(tensor.range.max);
      };
      if (std::ranges::any_of(tensors, is_unbounded))
        refuse("the size of one of its inputs depends on data");
      fields["workspace"] = static_cast<int64_t>(plugin->configure(chosen));
      const StoredPlugin stored{plugin->identity(), plugin->serialize()};
      fields.insert({{"name", stored.identity.name},
                     {"version", stored.identity.version},
                     {"namespace", stored.identity.name_space},
                     {"bytes", stored.bytes}});
      offer_prototype(stored, plugin);
      configured_ = plugin;
    }
    return call.translation.network.add_with_outputs(output_count(), adapter_name(real_type),
                                                     inputs, fields, call.layer.name);
  }

  std::unique_ptr<PluginObject> plugin_;
  /// Keeps the prototype of the last build alive.
  mutable std::shared_ptr<PluginObject> configured_;
};

}  // namespace

std::shared_ptr<const LayerPlugin> layer_plugin(std::unique_ptr<PluginObject> plugin) {
  return std::make_shared<PluginLayer>(std::move(plugin));
}

}  // namespace ingot::tensorrt
