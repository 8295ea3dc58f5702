// The ways to run a convolution or linear layer, and a model of what each costs.
#pragma once

#include "cpu/device/machine.h"

namespace ingot::cpu {

std::vector<Tactic> conv_tactics(const StepContext& context, const SymbolValues& symbols);
bool has_conv_tactic(const StepContext& context, const std::string& tactic);
std::unique_ptr<Kernel> make_conv(const StepContext& context, const std::string& tactic,
                                  WeightPool& weights);

}  // namespace ingot::cpu
