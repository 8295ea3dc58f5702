// Steps whose input is 8-bit codes.
#pragma once

#include "cpu/backend.h"
#include "cpu/device/machine.h"
#include "cpu/int8/integer_kernels.h"

namespace ingot::cpu {

/// Whether it is a layer or a pool that takes codes.
bool is_integer_step(const Step& step);
/// A tactic is named for its instruction set. Best first.
std::vector<Tactic> integer_tactics(const Step& step, Isa isa, const SymbolValues& symbols);
std::unique_ptr<Kernel> make_integer_kernel(const StepOnMachine& site, Isa isa,
                                            const std::string& tactic, WeightPool& weights);

struct IntegerSite : StepOnMachine {
  const IntegerKernels& integers;
};

std::unique_ptr<Kernel> make_integer_conv(const IntegerSite& site, WeightPool& weights);
std::unique_ptr<Kernel> make_integer_depthwise(const IntegerSite& site, WeightPool& weights);
std::unique_ptr<Kernel> make_integer_pool(const IntegerSite& site);

}  // namespace ingot::cpu
