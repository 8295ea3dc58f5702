// The fields from which creators make plugins.
#pragma once

#include <deque>
#include <span>

#include "ingot/plugin_abi.h"
#include "nvinfer/conversions.h"

namespace ingot::tensorrt {

std::span<const nv::PluginField> fields_in(const nv::PluginFieldCollection* collection);
std::string bytes_of(const nv::PluginField& field);
/// The `IngotFieldType` for an ONNX attribute that fills a field of this type.
int32_t ingot_field_type(nv::PluginFieldType type);

class OwnedFields {
 public:
  void add(const std::string& name, nv::PluginFieldType type, int32_t length, std::string bytes);
  /// Converts the attribute to the type that the creator declares.
  void add(const IngotField& attribute, nv::PluginFieldType type);
  const nv::PluginFieldCollection* collection();

 private:
  std::deque<std::string> texts_;
  std::vector<nv::PluginField> fields_;
  nv::PluginFieldCollection collection_{};
};

}  // namespace ingot::tensorrt
