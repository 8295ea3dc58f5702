// The entry points of the ONNX importer.
#pragma once

#include "graph/model.h"
#include "ingot/shape_range.h"
#include "onnx/proto.h"

namespace ingot {

/// `files` may be empty where the model has no folder. `replaced` takes the place of initializers.
ImportedModel import_onnx(const SharedBytes& model, const onnx::ExternalFiles& files,
                          const std::map<std::string, ShapeRange>& shapes,
                          const std::map<std::string, Tensor>& replaced = {});

/// What is known about each tensor of the model's main graph, by its name.
std::map<std::string, ValueInfo> describe_onnx(const SharedBytes& model);

/// Reads what `write_onnx` wrote, with its nodes' origins and its narrow weights.
Graph import_stored_graph(const SharedBytes& model, const SharedBytes& weights);

}  // namespace ingot
