// How the nodes of an ONNX model show as TensorRT's layers.
#pragma once

#include <string>

namespace ingot::tensorrt {

/// An operator that has no layer type of its own counts as a plugin.
std::string layer_type_of_operator(const std::string& op_type);

}  // namespace ingot::tensorrt
