// Finds out whether the first axis of a model's inputs is a batch, and not time or a set of points.
#pragma once

#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

/// Tells whether the graph gives the first and the last `part_rows` of a sample the same results on
/// their own as among the other rows. Both arguments must outlive the test.
SampleStore::BatchTest batch_test_for(const Graph& graph, const TrialBuilder& trial_builder);

}  // namespace ingot::quant
