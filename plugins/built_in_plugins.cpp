#include "built_in_plugins.h"

#include "nms_plugins.h"
#include "yolo_layer.h"

namespace ingot::plugin {

std::span<const IngotPlugin* const> built_in_plugins() {
  static const IngotPlugin* const plugins[] = {
      definition<BatchedNms>(), definition<BatchedNmsDynamic>(), definition<EfficientNms>(),
      definition<YoloLayer>(), definition<YoloNms>()};
  return plugins;
}

}  // namespace ingot::plugin
