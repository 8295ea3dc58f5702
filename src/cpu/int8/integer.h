// Steps whose input is 8-bit values.
#pragma once

#include "cpu/backend.h"
#include "cpu/device/machine.h"
#include "cpu/int8/integer_kernels.h"

namespace ingot::cpu {

/// From the widest to the baseline.
std::vector<const IntegerKernels*> integer_kernels_within(Isa isa);

/// Whether it is a layer or a pool that takes quantised values.
bool is_integer_step(const Step& step);

struct Int8Context : StepContext {
  const IntegerKernels& integers;
};

std::unique_ptr<Kernel> make_integer_conv(const Int8Context& context, WeightPool& weights);
std::unique_ptr<Kernel> make_integer_depthwise(const Int8Context& context, WeightPool& weights);
std::unique_ptr<Kernel> make_integer_pool(const Int8Context& context);

}  // namespace ingot::cpu
