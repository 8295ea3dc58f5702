// What the convolution kernels share.
#pragma once

#include "cuda/codegen/program_source.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {

/// Of one group, as the tensor cores' weights are packed.
int64_t padded_filters(const ConvDesc& conv);

/// For the step's input as it is.
ConvParams conv_params(const Step& step, const Binding& binding);

/// The weights as [group][tap][channel][filter], or [filter][tap][channel], in `type`.
Tensor weights_by_tap(const ConvDesc& conv, DataType type);
Tensor weights_by_filter(const ConvDesc& conv, DataType type);

/// The type that the back end keeps the layer's activations in.
DataType activation_type(const ConvDesc& conv, const Target& target);
/// Tensor cores read channels in runs of eight. Other inputs are first copied into that form.
bool needs_repacking(const ConvDesc& conv, const Target& target);

}  // namespace ingot::cuda
