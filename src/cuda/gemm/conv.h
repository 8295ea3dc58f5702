// What the convolution kernels share.
#pragma once

#include "cuda/codegen/program_source.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {

/// How many of the layer's groups the tensor cores take as one, with zeros between their weights.
int64_t merged_groups(const ConvDesc& conv);

/// From one pixel of the step's input to the next in its line.
const Dim& pixel_stride(const Step& step);

/// Whether each pixel's channels, and each group's, are whole 16-byte pieces.
bool is_in_pieces(const Step& step, int64_t group_channels);
/// How many neighbouring filters the epilogue can read and write at once.
int64_t epilogue_width(const Step& step, int64_t group_filters);

/// The same for tiles of this many filters, but 16 for bytes if it can be. With 8, a warp's stores
/// would ask the L2 cache for only 32 bytes at a time, and be bound by the number of requests.
int64_t widest_epilogue(const Step& step, int64_t group_filters, int64_t tile_filters);

/// Whether the step is a linear layer or a 1x1 convolution with one group, which reads its input
/// and its epilogue's operands in whole vectors.
bool is_plain_gemm(const Step& step);

/// Has the window's `kernel`, `stride` and `dilation`, each with `_y` and `_x`.
Config window_config(const ConvDesc& conv);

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
