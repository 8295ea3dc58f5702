#include "nvinfer/conversions.h"

#include <algorithm>
#include <utility>

namespace ingot::tensorrt {
namespace {

/// In the order of TensorRT's numbers.
constexpr DataType element_types[] = {DataType::float32,       DataType::float16, DataType::int8,
                                      DataType::int32,         DataType::boolean, DataType::uint8,
                                      DataType::float8_e4m3fn,
#if NV_TENSORRT_MAJOR > 8
                                      DataType::bfloat16,      DataType::int64
#endif
};

class HostMemory final : public nv::IHostMemory {
 public:
  explicit HostMemory(std::string bytes) : bytes_(std::move(bytes)) {}
  void* data() const noexcept override { return bytes_.data(); }
  size_t size() const noexcept override { return bytes_.size(); }

 private:
  mutable std::string bytes_;
};

}  // namespace

Sizes from_nv(const nv::Dims& dims) {
  if (dims.nbDims < 0 || dims.nbDims > nv::Dims::MAX_DIMS)
    refuse("Dims has ", dims.nbDims, " axes");
  return {dims.d, dims.d + dims.nbDims};
}

nv::Dims to_nv(const Sizes& sizes) {
  const auto fits = [](int64_t size) { return std::in_range<nv::detail::Size>(size); };
  if (sizes.size() > nv::Dims::MAX_DIMS || !std::ranges::all_of(sizes, fits)) {
    refuse("Dims cannot hold the shape ", sizes);
  }
  nv::Dims dims{static_cast<int32_t>(sizes.size()), {}};
  std::ranges::copy(sizes, dims.d);
  return dims;
}

DataType from_nv(nv::DataType type) {
  const auto number = static_cast<size_t>(type);
  if (number >= std::size(element_types)) refuse("DataType number ", number, " is not supported");
  return element_types[number];
}

nv::DataType to_nv(DataType type) {
  const auto* found = std::ranges::find(element_types, type);
  if (found == std::end(element_types)) {
    refuse("TensorRT ", NV_TENSORRT_MAJOR, " has no type for ", type);
  }
  return static_cast<nv::DataType>(found - element_types);
}

Weights from_nv(const nv::Weights& weights) {
  // Programs leave the type of empty weights unset.
  if (weights.count == 0) return {};
  return {from_nv(weights.type), weights.values, weights.count};
}

std::string from_nv(const char* text) {
  if (text == nullptr) refuse("a name is null");
  return text;
}

Sizes& selected(ShapeRange& range, nv::OptProfileSelector select) {
  if (select == nv::OptProfileSelector::kMIN) return range.min;
  return select == nv::OptProfileSelector::kOPT ? range.opt : range.max;
}

Allocator allocator_of(nv::IGpuAllocator* allocator) {
  if (allocator == nullptr) return {};
  return [allocator](size_t bytes) -> std::shared_ptr<void> {
    constexpr uint64_t alignment = 256;
    void* memory = allocator->allocate(bytes, alignment, 0);
    if (memory == nullptr) return nullptr;
    return {memory, [allocator](void* unused) { allocator->deallocate(unused); }};
  };
}

nv::IHostMemory* new_host_memory(std::string bytes) { return new HostMemory(std::move(bytes)); }

}  // namespace ingot::tensorrt
