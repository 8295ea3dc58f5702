// What the formulas in `ops/formulas/` need to know of one run, for kernels on any device.
#pragma once

#include "ops/formulas/scattering.h"
#include "ops/nn/recurrent.h"
#include "ops/nn/resize.h"
#include "ops/nn/sampling.h"
#include "ops/tensor/selection.h"
#include "plan/backend.h"

namespace ingot {

formulas::ResizeLists resize_lists(const ResizeDesc& desc, const Binding& binding);
/// The taps of each position along the height (0) or the width (1).
int64_t resize_tap_count(const ResizeDesc& desc, size_t side, const SymbolValues& symbols);
formulas::SamplingArgs sampling_args(const Step& step, const Binding& binding);
formulas::Detections detections_of(const Step& step, const Binding& binding);
formulas::ScatterArgs scatter_args(const Step& step, const Binding& binding);
formulas::Sequences sequences_of(const Step& step, const Binding& binding);

}  // namespace ingot
