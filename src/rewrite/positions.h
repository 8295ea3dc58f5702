// Proves that an integer tensor counts positions, as those made from Range do.
#pragma once

#include "graph/graph.h"
#include "ops/strided.h"

namespace ingot {

/// The tensor's content as a linear function of its indices: each element is the offset, plus each
/// index times its stride. Nothing if that cannot be proved.
std::optional<Strided> positions_of(const Value* value);

Strided scaled_positions(Strided positions, const Dim& factor);
/// Of two of one shape.
Strided sum_of_positions(Strided a, const Strided& b);

}  // namespace ingot
