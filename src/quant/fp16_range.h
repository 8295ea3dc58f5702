// Finds the values that are too large or too small for FP16, and exempts the nodes around them.
#pragma once

#include "plan/backend.h"
#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

/// Runs the graph in FP32 on the samples.
void exempt_values_outside_fp16(Graph& graph, const SampleStore& samples, const Backend& backend,
                                const TrialBuilder& trial_builder);

/// The same with made-up inputs of these sizes, if the model can be run on such. Subgraphs are
/// left as they are.
void exempt_values_outside_fp16(Graph& graph, const SymbolValues& sizes, const Backend& backend,
                                const TrialBuilder& trial_builder);

}  // namespace ingot::quant
