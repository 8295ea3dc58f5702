// Turns a model's declared input shapes into symbolic sizes.
#pragma once

#include "import/axis_ties.h"
#include "import/importer.h"

namespace ingot::onnx {

/// Adds the model's inputs to its graph, with a symbol for each size that `shapes` leaves dynamic.
/// Without `ties`, as for a graph that Ingot wrote, axes with one name share a symbol.
void declare_inputs(std::vector<ValueProto> inputs, const std::map<std::string, ShapeRange>& shapes,
                    ImportedModel& model, AxisTies* ties);

}  // namespace ingot::onnx
