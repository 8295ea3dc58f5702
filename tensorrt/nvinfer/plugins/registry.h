// The creators that a program has registered.
#pragma once

#include "nvinfer/plugins/plugin_fields.h"
#include "nvinfer/plugins/plugin_object.h"

namespace ingot::tensorrt {

struct RegisteredCreator {
  nv::IPluginCreatorInterface* creator() const;
  std::span<const nv::PluginField> fields() const;

  PluginIdentity identity;
  /// Exactly one of them is not null.
  nv::IPluginCreator* version_2 = nullptr;
  nv::IPluginCreatorV3One* version_3 = nullptr;
};

std::vector<RegisteredCreator> registered_creators();
/// If none is in the namespace, a creator in another serves, provided that it is the only one.
std::optional<RegisteredCreator> find_creator(const PluginIdentity& identity);

}  // namespace ingot::tensorrt
