// Widens tensors between layers to whole vectors of channels, where kernels need aligned rows.
#pragma once

#include "graph/graph.h"

namespace ingot {

/// A layer whose filters are no multiple of `vector_elements` repeats its last one, and the layers
/// that read the result give the further channels weights of zero. Nodes between them that keep
/// the channels apart work on the wide tensor too, and all others read a slice of it.
void pad_channels(Graph& graph);

}  // namespace ingot
