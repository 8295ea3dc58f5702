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

  /// A convolution's input, as channels, width, height and batch.
  static MappedTensor image(const Gpu& gpu, const ConvParams& params, DataType type,
                            int64_t row_bytes);

  /// For boxes with these sizes along the outer axes.
  CUtensorMap boxes(const Ints& box) const;
  /// For one tap of `count` successive windows of an image.
  CUtensorMap windows(const AxisParams& y, const AxisParams& x, int64_t count) const;
};

/// Whether the engine's limits allow a window like this one.
bool fits_tensor_map(const WindowAxis& axis);

}  // namespace ingot::cuda
