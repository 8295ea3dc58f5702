// Proves that an integer tensor counts positions, as those made from Range do.
#pragma once

#include "graph/graph.h"
#include "ops/strided.h"

namespace ingot {

/// Pairs of dynamic sizes that must be equal in a run, although the graph lets one be 1.
using EqualSizes = std::vector<std::pair<Dim, Dim>>;

/// The tensor's content as a linear function of its indices: each element is the offset, plus each
/// index times its stride. Nothing if that cannot be proved. What the proof relies on is added to
/// `equal_sizes`.
std::optional<Strided> positions_of(const Value* value, EqualSizes& equal_sizes);
Strided broadcast_positions(Strided positions, const Shape& shape, EqualSizes& equal_sizes);

/// Whether all elements are the same.
bool is_uniform(const Strided& positions);
Strided scaled_positions(Strided positions, const Dim& factor);
/// Of two of one shape.
Strided sum_of_positions(Strided a, const Strided& b);

}  // namespace ingot
