#include "cuda/device/tensor_map.h"

#include <array>

#include "ops/nn/window.h"

namespace ingot::cuda {
namespace {

/// A tensor in the driver's terms.
struct Description {
  explicit Description(const MappedTensor& tensor)
      : address(const_cast<void*>(tensor.address)),
        sizes(tensor.sizes.begin(), tensor.sizes.end()) {
    const cuuint64_t width = element_bytes(tensor.type);
    if (width == 2) type = CU_TENSOR_MAP_DATA_TYPE_UINT16;
    if (width == 4) type = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
    if (tensor.row_bytes == 32) swizzle = CU_TENSOR_MAP_SWIZZLE_32B;
    if (tensor.row_bytes == 64) swizzle = CU_TENSOR_MAP_SWIZZLE_64B;
    row_elements = tensor.row_bytes / width;
    extent_bytes = sizes[0] * width;
    for (size_t i = 0; i < tensor.strides.size(); ++i) {
      // An axis of one element may have any stride, but the driver wants each to be aligned.
      const int64_t stride = tensor.strides[i] * static_cast<int64_t>(width);
      strides.push_back(sizes[i + 1] == 1 ? round_up(stride, 16) : stride);
      extent_bytes += (sizes[i + 1] - 1) * strides[i];
    }
  }

  /// Drivers up to 13.1 set a bit that can make the engine fault on tensors under 128 KiB.
  void correct(CUtensorMap& map) const {
    static const int version = driver_cuda_version();
    if (version <= 13010 && extent_bytes < cuuint64_t{128} * 1024)
      map.opaque[1] &= ~(uint64_t{1} << 21);
  }

  void* address;
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> strides;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT8;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
  cuuint32_t row_elements;
  cuuint64_t extent_bytes;
};

}  // namespace

bool fits_tensor_map(const WindowAxis& axis, bool is_of_volume) {
  const int64_t farthest = is_of_volume ? 15 : 127;
  const auto is_near = [&](const Dim& pad) { return !pad.is_static() || pad.value() <= farthest; };
  // Padding is dynamic only under auto_pad, where it stays below the window's reach.
  return axis.stride <= 8 && axis.reach() - 1 <= farthest + 1 && is_near(axis.pad_before) &&
         is_near(axis.pad_after);
}

MappedTensor MappedTensor::image(const Gpu& gpu, const ConvParams& params, int64_t groups,
                                 DataType type, int64_t row_bytes) {
  const int planes = params.rows / (params.y.output * params.x.output);
  MappedTensor tensor{gpu,
                      params.input,
                      type,
                      row_bytes,
                      {groups * params.channels, params.x.input, params.y.input, planes},
                      {params.input_strides[2], params.input_strides[1], params.input_strides[0]}};
  const AxisParams& z = params.z;
  if (z.kernel > 1 || z.stride > 1 || z.pad_before != 0 || z.pad_after != 0) {
    tensor.sizes.back() = z.input;
    tensor.sizes.push_back(planes / z.output);
    tensor.strides.push_back(params.volume_stride);
  }
  return tensor;
}

CUtensorMap MappedTensor::boxes(const Ints& box) const {
  const Description tensor(*this);
  std::vector<cuuint32_t> whole_box{tensor.row_elements};
  whole_box.insert(whole_box.end(), box.begin(), box.end());
  const std::vector<cuuint32_t> steps(sizes.size(), 1);
  const Gpu::Scope scope(gpu);
  CUtensorMap map;
  check(driver().encode_tiled_map(
            &map, tensor.type, sizes.size(), tensor.address, tensor.sizes.data(),
            tensor.strides.data(), whole_box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            tensor.swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a tensor");
  tensor.correct(map);
  return map;
}

CUtensorMap MappedTensor::windows(const ConvParams& params, int64_t count) const {
  const Description tensor(*this);
  // The corners bound where a window may start, relative to the first and the last pixel.
  std::vector<int> lower;
  std::vector<int> upper;
  std::vector<cuuint32_t> steps(sizes.size(), 1);
  const std::array axes{params.x, params.y, params.z};
  for (size_t i = 0; i + 2 < sizes.size(); ++i) {
    const AxisParams& axis = axes.at(i);
    lower.push_back(-axis.pad_before);
    upper.push_back(axis.pad_after - (axis.kernel - 1) * axis.dilation);
    steps[i + 1] = axis.stride;
  }
  const Gpu::Scope scope(gpu);
  CUtensorMap map;
  check(driver().encode_im2col_map(
            &map, tensor.type, sizes.size(), tensor.address, tensor.sizes.data(),
            tensor.strides.data(), lower.data(), upper.data(), tensor.row_elements, count,
            steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, tensor.swizzle,
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a convolution's input");
  tensor.correct(map);
  return map;
}

}  // namespace ingot::cuda
