// Turns TensorRT's layers into an `ingot::Network`, each when its result is first needed.
#pragma once

#include <set>

#include "core/network.h"

namespace ingot::tensorrt {

using Value = Network::Value;
using Values = std::vector<Value>;
/// By the names of inputs. With an implicit batch, the shapes start with that.
using InputRanges = std::map<std::string, ShapeRange>;

/// With an implicit batch, each value has one more axis in front: the batch, or 1 for a constant.
class Translation {
 public:
  /// For shapes alone. It reads no large weights, which may not be filled yet.
  explicit Translation(const NetworkDefinition& source, NamedShapes input_shapes = {});
  /// For a build.
  Translation(const NetworkDefinition& source, const InputRanges& ranges);

  Value value_of(const NetworkTensor& tensor);
  /// The least, typical and largest shape of a tensor in a build.
  ShapeRange range_of(const NetworkTensor& tensor);
  /// Fails if other layers' results rest on this one's.
  bool try_to_forget(const Layer& layer);

  Value cast(Value value, DataType type, const std::string& node_name);
  /// Any value of this type and shape.
  Value stand_in(DataType type, const Sizes& shape);
  bool is_for_build() const { return ranges_ != nullptr; }

  const NetworkDefinition& definition;
  Network network;
  /// Of the nodes in `network`. A layer that no output needs has none.
  std::set<std::string> node_names;

 private:
  Value add_input(const NetworkTensor& input);
  const Values& outputs_of(const Layer& layer);
  const std::map<std::string, Value>& tensors_of(const ParsedModel& model);

  NamedShapes input_shapes_;
  const InputRanges* ranges_ = nullptr;
  /// At the least, typical and largest inputs.
  std::vector<std::unique_ptr<Translation>> extremes_;
  std::map<const NetworkTensor*, Value> inputs_;
  std::map<const Layer*, Values> layers_;
  std::map<const ParsedModel*, std::map<std::string, Value>> models_;
  std::set<const Layer*> consumed_;
  std::set<const Layer*> in_progress_;
  size_t stand_ins_ = 0;
};

}  // namespace ingot::tensorrt
