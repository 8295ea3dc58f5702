#pragma once

#include "import/onnx_proto.h"

namespace ingot::onnx {

/// Replaces each call of one of the model's functions by its nodes, which take the call's name as
/// a prefix. A plugin of the same name takes the place of the function.
void expand_functions(ModelProto& model);

}  // namespace ingot::onnx
