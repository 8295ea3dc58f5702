// A layer whose plugin the program has made.
#pragma once

#include "nvinfer/plugins/plugin_object.h"

namespace ingot::tensorrt {

std::shared_ptr<const LayerPlugin> layer_plugin(std::unique_ptr<PluginObject> plugin);

}  // namespace ingot::tensorrt
