#pragma once

#include <limits>

#include "graph/graph.h"
#include "import/onnx_proto.h"
#include "ingot/shape_range.h"

namespace ingot {

/// The values that one of the inputs' symbols may take.
struct SymbolRange {
  int64_t min = 0;
  /// 0 if the user gave none.
  int64_t opt = 0;
  int64_t max = std::numeric_limits<int64_t>::max();
};

struct ImportedModel {
  Graph graph;
  std::vector<SymbolRange> ranges;
};

/// `files` may be empty where the model has no folder.
ImportedModel import_onnx(const SharedBytes& model, const onnx::ExternalFiles& files,
                          const std::map<std::string, ShapeRange>& shapes);

/// Reads what `write_onnx` wrote, with its nodes' origins and its narrow weights.
Graph import_stored_graph(const SharedBytes& model, const SharedBytes& weights);

}  // namespace ingot
