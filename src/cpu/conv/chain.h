// The ways to run a chain of layers.
#pragma once

#include "cpu/device/machine.h"

namespace ingot::cpu {

bool can_lead_in_chain(const StepContext& layer);

/// How the links of a fused chain are shared out.
enum class ChainSplit {
  /// Each thread takes some rows of the image, and repeats the first layer for their borders.
  bands,
  /// Each thread takes some channels. The last link must be the depthwise one.
  slices,
};

/// Takes a piece of the image through all links while it is in the cache.
std::unique_ptr<Kernel> make_fused_chain(const StepContext& context, ChainSplit split,
                                         bool in_bfloat, WeightPool& weights);

/// The part of a chain's binding that is for `part`, whose further inputs start at `first_input`.
/// Input 0 and the output are still the chain's.
Binding binding_for_part(const Binding& chain, const Step& part, size_t first_input);

}  // namespace ingot::cpu
