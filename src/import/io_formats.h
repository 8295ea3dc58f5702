// Gives a model's inputs and outputs other types, layouts and scales; see `BuildOptions`.
#pragma once

#include <map>

#include "graph/graph.h"
#include "ingot/shape_range.h"

namespace ingot {

/// By the name of an input or an output.
using IoFormats = std::map<std::string, std::string>;

/// Adds the conversions to a graph that has just been imported.
void apply_io_formats(Graph& graph, const IoFormats& formats);

/// From the shapes of an engine's inputs to those that the model has.
std::map<std::string, ShapeRange> in_models_layout(std::map<std::string, ShapeRange> shapes,
                                                   const IoFormats& formats);

}  // namespace ingot
