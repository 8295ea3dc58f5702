#include "nvinfer/plugins/plugin_object.h"

namespace ingot::tensorrt {
namespace {

std::vector<PluginTensor> all_of(const PluginTensors& tensors) {
  std::vector<PluginTensor> all = tensors.inputs;
  all.insert(all.end(), tensors.outputs.begin(), tensors.outputs.end());
  return all;
}

nv::PluginTensorDesc description_of(const PluginTensor& tensor, size_t skipped_axes) {
  if (tensor.shape.size() < skipped_axes) refuse("it needs a batch, but a tensor has no axes");
  const Sizes shape(tensor.shape.begin() + static_cast<int64_t>(skipped_axes), tensor.shape.end());
  return {to_nv(shape), to_nv(tensor.type), nv::TensorFormat::kLINEAR, 1};
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const PluginIdentity& identity) {
  stream << "plugin " << quote(identity.name) << " version " << quote(identity.version);
  return identity.name_space.empty() ? stream
                                     : stream << " in namespace " << quote(identity.name_space);
}

std::vector<nv::PluginTensorDesc> descriptions_of(const PluginTensors& tensors,
                                                  size_t skipped_axes) {
  std::vector<nv::PluginTensorDesc> descriptions;
  for (const PluginTensor& tensor : all_of(tensors))
    descriptions.push_back(description_of(tensor, skipped_axes));
  return descriptions;
}

std::vector<nv::DynamicPluginTensorDesc> dynamic_descriptions_of(const PluginTensors& tensors) {
  std::vector<nv::DynamicPluginTensorDesc> descriptions;
  for (const PluginTensor& tensor : all_of(tensors)) {
    const auto& [min, opt, max] = tensor.range;
    descriptions.push_back({description_of(tensor, 0), to_nv(min), to_nv(max), to_nv(opt)});
  }
  return descriptions;
}

std::pair<int32_t, int32_t> counts_of(const PluginTensors& tensors) {
  return {static_cast<int32_t>(tensors.inputs.size()),
          static_cast<int32_t>(tensors.outputs.size())};
}

std::vector<nv::DataType> types_of(const std::vector<PluginTensor>& tensors) {
  std::vector<nv::DataType> types;
  for (const PluginTensor& tensor : tensors) types.push_back(to_nv(tensor.type));
  return types;
}

std::vector<Sizes> shapes_of(const std::vector<PluginTensor>& tensors) {
  std::vector<Sizes> shapes;
  for (const PluginTensor& tensor : tensors) shapes.push_back(tensor.shape);
  return shapes;
}

PluginTensors with_outputs(std::vector<PluginTensor> inputs, const ShapeFormulas& formulas) {
  PluginTensors tensors{std::move(inputs)};
  for (const Sizes& shape : formulas.evaluate(shapes_of(tensors.inputs))) {
    tensors.outputs.push_back({formulas.outputs[tensors.outputs.size()].type, shape});
  }
  for (const auto member : {&ShapeRange::min, &ShapeRange::opt, &ShapeRange::max}) {
    std::vector<Sizes> shapes;
    for (const PluginTensor& input : tensors.inputs) shapes.push_back(input.range.*member);
    shapes = formulas.evaluate(shapes);
    for (size_t i = 0; i < shapes.size(); ++i) tensors.outputs[i].range.*member = shapes[i];
  }
  return tensors;
}

void check_status(int32_t status, const char* call) {
  if (status != 0) refuse("its ", call, " has failed, with the status ", status);
}

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

}  // namespace ingot::tensorrt
