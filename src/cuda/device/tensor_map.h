// Descriptions of tensors for the tensor copy engine.
#pragma once

#include "cuda/kernel.h"
#include "ops/nn/window.h"

namespace ingot::cuda {

/// Copies of the tensor arrive in rows of `row_bytes`, swizzled as wgmma reads them, with zeros for
/// whatever lies outside it. FP32 is rounded to TF32.
struct MappedTensor {
  const Gpu& gpu;
  const void* address;
  DataType type;
  int64_t row_bytes;
  /// From the innermost axis on, which is contiguous and has no stride here.
  Ints sizes;
  Ints strides;

  /// A convolution's input, as channels, width, height, the depth if its windows have any, and
  /// batch.
  static MappedTensor image(const Gpu& gpu, const ConvParams& params, int64_t groups, DataType type,
                            int64_t row_bytes);

  /// For boxes with these sizes along the outer axes.
  CUtensorMap boxes(const Ints& box) const;
  /// For one tap of `count` successive windows of an image.
  CUtensorMap windows(const ConvParams& params, int64_t count) const;
};

/// Whether the engine's limits allow a window like this one.
bool fits_tensor_map(const WindowAxis& axis, bool is_of_volume);

}  // namespace ingot::cuda
