#pragma once

#include "cpu/bfloat/bfloat_kernels.h"
#include "cpu/machine.h"

namespace ingot::cpu {

const BfloatKernels& bfloat_kernels(bool on_matrix_unit);

/// Any convolution without groups whose weights are BF16.
std::unique_ptr<Kernel> make_bfloat_conv(const StepOnMachine& site, const BfloatKernels& products,
                                         Sharing sharing, WeightPool& weights);

}  // namespace ingot::cpu
