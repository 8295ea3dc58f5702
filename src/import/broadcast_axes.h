// Finds the input axes that may be fed with size 1, although they share a symbol with larger ones.
//
// Stable Diffusion's `timestep` has the `batch` of its `sample`, but is fed as one number, which
// the model broadcasts. Where the model treats each position of such an axis alike until it
// broadcasts it, repeating the input beforehand gives the same result. The engine does that, and so
// keeps one symbol and the schedule that goes with it.
#pragma once

#include "graph/model.h"

namespace ingot {

/// Fills in the `broadcast_axes` of the model's ranges. The graph must be as it was imported, since
/// rewrites remove the broadcasts that they take to be idle.
void find_broadcast_axes(ImportedModel& model);

}  // namespace ingot
