// Inlines a model's ONNX functions.
#pragma once

#include "onnx/proto.h"

namespace ingot::onnx {

/// Parses a model, and replaces each call of one of its functions by the function's nodes, which
/// take the call's name as a prefix. A plugin of the same name takes the place of the function.
ModelProto parse_and_inline_functions(std::string_view bytes);

}  // namespace ingot::onnx
