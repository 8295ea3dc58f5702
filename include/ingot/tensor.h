// Element types, and the tensors that go into and come out of an engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ingot/export.h"

namespace ingot {

/// Element types, numbered as in ONNX and named as in NumPy and ml_dtypes. An element of fewer than
/// 8 bits lies in the low bits of a byte of its own.
enum class DataType : int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
  float6_e2m3fn = 27,
  float6_e3m2fn = 28,
};

/// NumPy's name for the type, such as "float32" or "bool".
INGOT_API std::string to_string(DataType type);
INGOT_API size_t element_bytes(DataType type);

enum class Location { host, device };

/// A dense row-major array that someone else owns.
struct TensorView {
  DataType type = DataType::undefined;
  std::vector<int64_t> shape;
  const void* data = nullptr;
  Location location = Location::host;
};

/// A dense row-major array in host memory. Copies share the elements.
class INGOT_API Tensor {
 public:
  Tensor() = default;
  /// Allocates elements, which start with no particular value.
  Tensor(DataType type, std::vector<int64_t> shape);
  /// Uses `data`, which must hold enough suitably aligned elements.
  Tensor(DataType type, std::vector<int64_t> shape, std::shared_ptr<void> data);

  DataType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t element_count() const { return element_count_; }
  size_t byte_count() const;

  template <class T = void>
  T* data() {
    return static_cast<T*>(data_.get());
  }
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(data_.get());
  }

  /// The element at a row-major position, converted to or from a `double` as ONNX's Cast does.
  double get(int64_t index) const;
  void set(int64_t index, double value);

  TensorView view() const { return {type_, shape_, data_.get(), Location::host}; }
  /// The same elements, shared, under another shape.
  Tensor reshaped(std::vector<int64_t> shape) const;
  Tensor clone() const;

 private:
  DataType type_ = DataType::undefined;
  std::vector<int64_t> shape_;
  int64_t element_count_ = 0;
  std::shared_ptr<void> data_;
};

}  // namespace ingot
