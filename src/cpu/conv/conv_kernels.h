// The kernels for convolutions and linear layers in FP32.
#pragma once

#include <algorithm>

#include "cpu/device/machine.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

/// Any convolution, as GEMMs of its input's rows with panels of weights.
std::unique_ptr<Kernel> make_direct_conv(const StepContext& context, WeightPool& weights);

/// Any convolution without groups, by a GEMM that moves a third of its work to the adders.
std::unique_ptr<Kernel> make_paired_conv(const StepContext& context, Sharing sharing,
                                         WeightPool& weights);

bool has_few_filters(const ConvDesc& conv);
std::unique_ptr<Kernel> make_dot_conv(const StepContext& context, WeightPool& weights);

/// The squares of Winograd's method along one axis. Under dilation, a square's pixels lie that far
/// apart, and so many squares interleave.
inline int64_t winograd_squares(int64_t pixels, int64_t dilation, int64_t side) {
  return std::min(dilation, pixels) * ceil_div(pixels, dilation * side);
}

/// A 3x3 convolution without groups or strides, in output squares of side 2 or 4. Only side 2
/// is exact enough to multiply `in_bfloat`.
std::unique_ptr<Kernel> make_winograd_conv(const StepContext& context, int64_t side, bool in_bfloat,
                                           Sharing sharing, WeightPool& weights);

/// Whether each vector of filters needs at most one vector of channels.
bool fits_in_lanes(const ConvDesc& conv, const Kernels& kernels);
std::unique_ptr<Kernel> make_depthwise_conv(const StepContext& context, WeightPool& weights);

/// The kernel is `direct` if a closer look shows that they do not.
bool seems_to_fit_16_bits(const ConvDesc& conv);
std::unique_ptr<Kernel> make_narrow_gemv(const StepContext& context, WeightPool& weights);

}  // namespace ingot::cpu
