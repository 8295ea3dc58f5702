// Plugins that were written for TensorRT, as Ingot's own.
//
// Layers share two definitions, for FP32 and for FP16, whose fields hold what the plugin
// serialised. For the nodes of ONNX models, each creator has a definition whose fields are the
// creator's.
#pragma once

#include "nvinfer/plugins/plugin_object.h"

namespace ingot::tensorrt {

const char* adapter_name(DataType real_type);

struct ChosenTypes {
  DataType real_type;
  ShapeFormulas formulas;
  PluginTensors tensors;
};

/// FP32 for all real tensors if the plugin takes that, and else FP16.
ChosenTypes choose_types(PluginObject& plugin, std::vector<PluginTensor> inputs);

struct StoredPlugin {
  PluginIdentity identity;
  std::string bytes;

  auto operator<=>(const StoredPlugin&) const = default;
};

/// While `plugin` lives, its clones serve where no creator is registered to deserialise it.
void offer_prototype(const StoredPlugin& stored, const std::shared_ptr<PluginObject>& plugin);

}  // namespace ingot::tensorrt
