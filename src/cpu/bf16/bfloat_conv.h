// Convolutions and GEMMs in BF16.
#pragma once

#include "cpu/bf16/bfloat_kernels.h"
#include "cpu/device/machine.h"

namespace ingot::cpu {

const BfloatKernels& bfloat_kernels(bool on_amx);

/// Any convolution without groups whose weights are BF16.
std::unique_ptr<Kernel> make_bfloat_conv(const StepContext& context, const BfloatKernels& products,
                                         Sharing sharing, WeightPool& weights);

}  // namespace ingot::cpu
