// Graphs hold tensors only. A sequence whose length is unknown before a run is a pair of them: the
// `elements` of all its tensors end to end, and a table of their `shapes`.
#pragma once

#include "ops/operator.h"

namespace ingot {

/// A row of the table is a tensor's rank, then its sizes, then zeros.
constexpr int64_t shape_row_length = 16;

/// Throws if the rank is too high for a row.
Shape shape_row(const Shape& shape);

}  // namespace ingot
