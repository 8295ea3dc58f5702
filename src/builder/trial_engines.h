// The trial engines that calibration and the precision search run.
#pragma once

#include "builder/devices.h"
#include "ingot/build.h"
#include "quant/trial_builder.h"

namespace ingot {

/// Lets quantisation build engines for the build's own device. `model` and `backend` must outlive
/// it.
quant::TrialBuilder make_trial_builder(const ImportedModel& model, const BuildOptions& options,
                                       const std::shared_ptr<Backend>& backend,
                                       const TuningOptions& tuning);

/// Rounds the weights of the layers that are not in 8 bits, in subgraphs too.
void lower_precision_of_all_weights(Graph& graph, Precision precision, const Backend& backend);

}  // namespace ingot
