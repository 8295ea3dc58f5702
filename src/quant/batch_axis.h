// Finds out whether the first axis of a model's inputs is a batch, and not time or a set of points.
#pragma once

#include "quant/samples.h"

namespace ingot::quant {

/// Whether `engine` gives the first and the last `part_rows` of `sample` the same results on their
/// own as among the other rows.
bool has_independent_rows(const Engine& engine, const Sample& sample, int64_t part_rows);

}  // namespace ingot::quant
