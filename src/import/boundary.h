// A model's inputs and outputs. An engine's are all tensors, so a sequence "s" becomes "s.elements"
// and "s.shapes", and an optional value gains "s.present".
#pragma once

#include "import/importer.h"
#include "import/scope.h"

namespace ingot::onnx {

void add_model_inputs(const Block& block, const std::map<std::string, ShapeRange>& shapes,
                      ImportedModel& model, Scope& scope);
void add_model_outputs(const Block& block, const OnnxValues& results, Graph& graph);

}  // namespace ingot::onnx
