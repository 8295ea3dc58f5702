// Convolutions and GEMMs in BF16.
#pragma once

#include "cpu/bf16/bfloat_kernels.h"
#include "cpu/conv/panels.h"

namespace ingot::cpu {

const BfloatKernels& bfloat_kernels();

/// Whether the layer may round its input, and has BF16 weights and no groups.
bool multiplies_in_bfloat(const StepContext& layer);
/// See `Backend::takes_bfloat`.
bool takes_bfloat(const StepContext& context, const Operand& operand);

/// The pairs that hold one of a window's runs.
int64_t pairs_in_run(const ConvDesc& conv);
/// Rounds FP32 runs, listed as by `ConvInput`, into [row, tap, pair].
void round_runs(const float* const* runs, int64_t rows, int64_t taps, int64_t run, float* pairs);
Panels pair_panels(const StepContext& layer);
/// In the layout of `pair_panels`.
PackedWeights pair_weights(const StepContext& layer, WeightPool& weights);

/// These are for any layer that `multiplies_in_bfloat`.
std::unique_ptr<Kernel> make_bfloat_conv(const StepContext& context, Sharing sharing,
                                         WeightPool& weights);
std::unique_ptr<Kernel> make_amx_conv(const StepContext& context, Sharing sharing,
                                      WeightPool& weights);

}  // namespace ingot::cpu
