// Descriptions of a convolution's input for the tensor copy engine.
#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

/// Whether the engine's limits allow a window like this one.
bool fits_tensor_map(const WindowAxis& axis);

/// Both read `tile_rows` rows of `depth_block` halves at a time, swizzled as wgmma reads them.
CUtensorMap rows_map(const ConvParams& params, int64_t tile_rows);
CUtensorMap windows_map(const ConvParams& params, int64_t tile_rows);

}  // namespace ingot::cuda
