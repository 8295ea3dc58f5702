// Floating-point types of 8 bits or fewer, and integers of fewer than 8.
//
// In memory each element has a byte of its own, whose low bits hold it, as in ml_dtypes. Files pack
// them as ONNX does.
#pragma once

#include <cstdint>
#include <string_view>

#include "ingot/tensor.h"

namespace ingot {

/// Kernels move such elements as bytes. Only casts and quantisation compute with them.
constexpr bool is_sub_byte_or_fp8(DataType type) { return type >= DataType::float8_e4m3fn; }

/// Cast's attributes.
struct MinifloatRounding {
  enum class Direction { up, down, nearest };

  /// Whether what is out of range becomes the nearest finite value, rather than infinity or NaN.
  bool saturates = true;
  /// For float8_e8m0fnu. The other types round to nearest, ties to even.
  Direction direction = Direction::up;
};

double decode_minifloat(DataType type, uint8_t code);
uint8_t encode_minifloat(DataType type, double value, MinifloatRounding rounding = {});

/// The size in a file.
size_t packed_byte_count(const Tensor& tensor);
/// The tensor as a file holds it: itself, unless its elements have fewer than 8 bits.
Tensor packed(const Tensor& tensor);
/// Fills a tensor whose elements have fewer than 8 bits from its `packed_byte_count` bytes.
void unpack(std::string_view bytes, Tensor& tensor);

}  // namespace ingot
