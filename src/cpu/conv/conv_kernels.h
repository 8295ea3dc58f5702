// The kernels for convolutions and linear layers in FP32.
#pragma once

#include "cpu/device/machine.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

/// Any convolution, as GEMMs of its input's rows with panels of weights.
std::unique_ptr<Kernel> make_direct_conv(const StepContext& context, WeightPool& weights);

/// Any convolution without groups, by a GEMM that moves a third of its work to the adders.
std::unique_ptr<Kernel> make_paired_conv(const StepContext& context, Sharing sharing,
                                         WeightPool& weights);

/// A 3x3 convolution without groups, strides or dilation, in output squares of side 2 or 4.
std::unique_ptr<Kernel> make_winograd_conv(const StepContext& context, int64_t side,
                                           Sharing sharing, WeightPool& weights);

/// Whether each group's channels and filters lie in the same lanes of one vector.
bool fits_in_lanes(const ConvDesc& conv, const Kernels& kernels);
std::unique_ptr<Kernel> make_depthwise_conv(const StepContext& context, WeightPool& weights);

}  // namespace ingot::cpu
