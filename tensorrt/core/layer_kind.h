// The kinds of layer, and what their translations into ONNX's operators work with.
#pragma once

#include "core/translation.h"

namespace ingot::tensorrt {

/// One layer on its way into a network. Shapes and axes here count an implicit batch.
class LayerCall {
 public:
  LayerCall(Translation& into, const Layer& source, std::vector<std::optional<Value>> inputs)
      : translation(into),
        layer(source),
        batch_axes(into.definition.options.has_implicit_batch ? 1 : 0),
        inputs_(std::move(inputs)) {}

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  /// Unless the network is strongly typed, real numbers come as FP32; the build narrows them.
  Value input(size_t index = 0);
  /// The input as int64 if it is there, and else the list that is set under `key`.
  Value list_input(size_t index, const std::string& key);

  bool is_set(const std::string& key) const { return layer.settings.contains(key); }
  int64_t number(const std::string& key) const { return std::get<int64_t>(layer.get(key)); }
  float real(const std::string& key) const { return std::get<float>(layer.get(key)); }
  Sizes sizes(const std::string& key) const { return std::get<Sizes>(layer.get(key)); }
  /// With one size for each of `count` axes, or else `fill` for each.
  Sizes sizes(const std::string& key, size_t count, int64_t fill) const;
  /// The entry for the enumeration's value.
  std::string choice(const std::string& key, const std::vector<const char*>& names) const;
  /// An axis as the caller counts them, from the end if it is negative.
  int64_t axis(int64_t given, int64_t rank) const;
  /// Those of a bit mask.
  Sizes axes(const std::string& key, int64_t rank) const;
  /// Where TensorRT expects channels: the third axis from the end, or the first that there is.
  int64_t channel_axis(int64_t rank) const { return std::max(batch_axes, rank - 3); }

  bool has_weights(const std::string& key) const;
  /// In their own type. Throws unless they fill `shape`.
  Value weights(const std::string& key, const Sizes& shape);
  /// The weights under `key`, or the input that takes their place, in the type of input 0.
  std::optional<Value> parameter(const std::string& key, size_t input_index, const Sizes& shape);

  Value add(const std::string& op_type, const Values& inputs,
            const Network::Attributes& attributes = {});
  Value integers(const Sizes& numbers);
  Value scalar(double number, DataType type);
  Value cast(Value value, DataType type) { return translation.cast(value, type, layer.name); }
  Value reshape(Value value, const Sizes& shape);
  Value join(const Values& lists) { return add("Concat", lists, {{"axis", int64_t{0}}}); }
  /// A part of its shape, as a tensor.
  Value sizes_of(Value value, int64_t start, int64_t end);

  Sizes shape(Value value) const { return translation.network.describe(value).shape; }
  int64_t rank(Value value) const { return std::ssize(shape(value)); }
  DataType type(Value value) const { return translation.network.describe(value).type; }
  /// Throws if the size is dynamic.
  int64_t fixed_size(Value value, int64_t axis) const;
  /// The type that the caller has set for an output, if any.
  DataType output_type(int64_t index, DataType otherwise) const;

  Translation& translation;
  const Layer& layer;
  /// 1 if the network has an implicit batch, else 0.
  const int64_t batch_axes;

 private:
  std::vector<std::optional<Value>> inputs_;
};

struct LayerKind {
  /// As in TensorRT's LayerType.
  std::string type_name;
  /// As in the names that TensorRT makes up, which its calibration caches hold.
  std::string title;
  Values (*translate)(LayerCall& call);
  /// All of its settings. An empty list stands for one that depends on the rank.
  Settings defaults;
  int64_t most_inputs = 1;
  bool needs_explicit_batch = false;
  size_t output_count = 1;
  /// Two settings of which only the later one counts.
  std::vector<std::string> replaces;
};

const LayerKind& layer_kind(const std::string& type_name);

// Each is defined by a file in layers/.
std::vector<LayerKind> arithmetic_layers();
std::vector<LayerKind> indexing_layers();
std::vector<LayerKind> reduction_layers();
std::vector<LayerKind> shaping_layers();
std::vector<LayerKind> spatial_layers();

constexpr int64_t zero = 0;
constexpr int64_t one = 1;

}  // namespace ingot::tensorrt
