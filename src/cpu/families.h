// The kernels for each kind of work.
#pragma once

#include "cpu/machine.h"

namespace ingot::cpu {

std::unique_ptr<Kernel> make_pointwise(const StepOnMachine& site);
std::unique_ptr<Kernel> make_matmul(const StepOnMachine& site);
std::unique_ptr<Kernel> make_attention(const StepOnMachine& site);
/// Layer normalisation, softmax, pooling, reduction and cumulative sums.
std::unique_ptr<Kernel> make_row_kernel(const StepOnMachine& site);

/// Whether the convolution has so few channels that it works on a padded copy of its input, in
/// which each row of a window is one run of elements.
bool merges_taps(const ConvWork& conv);
/// Any convolution, as products of its input's rows with panels of weights.
std::unique_ptr<Kernel> make_direct_conv(const StepOnMachine& site, WeightPool& weights);

/// Whether each group's channels and filters lie in the same lanes of one vector.
bool fits_in_lanes(const ConvWork& conv, const Kernels& kernels);
std::unique_ptr<Kernel> make_lane_conv(const StepOnMachine& site, WeightPool& weights);

}  // namespace ingot::cpu
