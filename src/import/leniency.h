// Where ONNX Runtime accepts more than ONNX's text does. Models are tested there, so they use it.
#pragma once

#include "import/ops/translate.h"
#include "import/scope.h"

namespace ingot::onnx {

/// Rewrites the node's inputs and attributes into the form that its translation takes.
void accept_as_onnx_runtime(SourceNode& node, const Scope& scope);

}  // namespace ingot::onnx
