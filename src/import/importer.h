// The entry points of the ONNX importer.
#pragma once

#include "graph/model.h"
#include "ingot/shape_range.h"
#include "onnx/proto.h"

namespace ingot {

/// `files` may be empty where the model has no folder.
ImportedModel import_onnx(const SharedBytes& model, const onnx::ExternalFiles& files,
                          const std::map<std::string, ShapeRange>& shapes);

/// Reads what `write_onnx` wrote, with its nodes' origins and its narrow weights.
Graph import_stored_graph(const SharedBytes& model, const SharedBytes& weights);

}  // namespace ingot
