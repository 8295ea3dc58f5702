#include "cuda/tensor_map.h"

#include <array>

namespace ingot::cuda {
namespace {

constexpr cuuint64_t half_bytes = 2;

/// Drivers up to 13.1 set a bit that can make the engine fault on tensors under 128 KiB.
void clear_small_tensor_bit(CUtensorMap& map, cuuint64_t tensor_bytes) {
  int version = 0;
  check(driver().version(&version), "read the driver's version");
  if (version <= 13010 && tensor_bytes < cuuint64_t{128} * 1024)
    map.opaque[1] &= ~(uint64_t{1} << 21);
}

}  // namespace

bool fits_tensor_map(const WindowAxis& axis) {
  constexpr int64_t farthest = 127;
  const auto is_near = [](const Dim& pad) { return !pad.is_static() || pad.value() <= farthest; };
  // Padding is dynamic only under auto_pad, where it stays below the window's reach.
  return axis.stride <= 8 && axis.reach() <= farthest && is_near(axis.pad_before) &&
         is_near(axis.pad_after);
}

CUtensorMap rows_map(const ConvParams& params, int64_t tile_rows) {
  const std::array sizes{cuuint64_t(params.channels), cuuint64_t(params.rows)};
  const cuuint64_t row_bytes = params.input_strides[2] * half_bytes;
  const std::array box{cuuint32_t{depth_block}, cuuint32_t(tile_rows)};
  const std::array<cuuint32_t, 2> steps{1, 1};
  CUtensorMap map;
  check(driver().encode_tiled_map(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, sizes.size(),
                                  const_cast<void*>(params.input), sizes.data(), &row_bytes,
                                  box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                  CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a matrix");
  clear_small_tensor_bit(map, (params.rows - 1) * row_bytes + params.channels * half_bytes);
  return map;
}

CUtensorMap windows_map(const ConvParams& params, int64_t tile_rows) {
  const AxisParams& x = params.x;
  const AxisParams& y = params.y;
  const int images = params.rows / (y.output * x.output);
  const std::array sizes{cuuint64_t(params.channels), cuuint64_t(x.input), cuuint64_t(y.input),
                         cuuint64_t(images)};
  const std::array<cuuint64_t, 3> strides{params.input_strides[2] * half_bytes,
                                          params.input_strides[1] * half_bytes,
                                          params.input_strides[0] * half_bytes};
  // The corners bound where a window may start, relative to the first and the last pixel.
  const std::array lower{-x.pad_before, -y.pad_before};
  const std::array upper{x.pad_after - (x.kernel - 1) * x.dilation,
                         y.pad_after - (y.kernel - 1) * y.dilation};
  const std::array<cuuint32_t, 4> steps{1, cuuint32_t(x.stride), cuuint32_t(y.stride), 1};
  CUtensorMap map;
  check(driver().encode_im2col_map(
            &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, sizes.size(), const_cast<void*>(params.input),
            sizes.data(), strides.data(), lower.data(), upper.data(), depth_block, tile_rows,
            steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a convolution's input");
  clear_small_tensor_bit(map, images * strides[2]);
  return map;
}

}  // namespace ingot::cuda
