#include "cpu/elementwise/copy_2d.h"

#include <cstdlib>
#include <cstring>

#include "core/numbers.h"

namespace ingot::cpu {
namespace {

template <class From, class To, class Convert>
void convert(View2d from, View2d to, int64_t rows, int64_t columns, const Convert& function) {
  for (int64_t row = 0; row < rows; ++row) {
    const From* source = static_cast<const From*>(from.data) + row * from.row_stride;
    To* target = static_cast<To*>(to.data) + row * to.row_stride;
    for (int64_t column = 0; column < columns; ++column) {
      target[column * to.column_stride] = function(source[column * from.column_stride]);
    }
  }
}

template <class From, class To = From>
void cast(const View2d& from, const View2d& to, int64_t rows, int64_t columns) {
  convert<From, To>(from, to, rows, columns, [](From value) { return static_cast<To>(value); });
}

void copy_unchanged(const View2d& from, const View2d& to, int64_t rows, int64_t columns) {
  const size_t width = element_bytes(from.type);
  if (from.column_stride == 1 && to.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to.at(row, 0), from.at(row, 0), columns * width);
    }
    return;
  }
  switch (width) {
    case 1: return cast<uint8_t>(from, to, rows, columns);
    case 2: return cast<uint16_t>(from, to, rows, columns);
    case 4: return cast<uint32_t>(from, to, rows, columns);
    default: return cast<uint64_t>(from, to, rows, columns);
  }
}

void copy_to_floats(const View2d& from, const View2d& to, int64_t rows, int64_t columns) {
  switch (from.type) {
    case DataType::float16: return convert<uint16_t, float>(from, to, rows, columns, half_to_float);
    case DataType::bfloat16:
      return convert<uint16_t, float>(from, to, rows, columns, bfloat_to_float);
    case DataType::boolean:
      return convert<uint8_t, float>(from, to, rows, columns, [](uint8_t x) { return x != 0; });
    case DataType::float64: return cast<double, float>(from, to, rows, columns);
    case DataType::uint8: return cast<uint8_t, float>(from, to, rows, columns);
    case DataType::int8: return cast<int8_t, float>(from, to, rows, columns);
    case DataType::uint16: return cast<uint16_t, float>(from, to, rows, columns);
    case DataType::int16: return cast<int16_t, float>(from, to, rows, columns);
    case DataType::uint32: return cast<uint32_t, float>(from, to, rows, columns);
    case DataType::int32: return cast<int32_t, float>(from, to, rows, columns);
    case DataType::uint64: return cast<uint64_t, float>(from, to, rows, columns);
    case DataType::int64: return cast<int64_t, float>(from, to, rows, columns);
    default: std::abort();
  }
}

bool is_byte(DataType type) { return type == DataType::int8 || type == DataType::uint8; }

/// One side is FP32, and the other 8-bit integers.
void convert_bytes(const Kernels& kernels, const View2d& from, const View2d& to, int64_t rows,
                   int64_t columns) {
  const int64_t run = from.column_stride == 1 && to.column_stride == 1 ? columns : 1;
  const bool is_signed = from.type == DataType::int8 || to.type == DataType::int8;
  const auto* source = static_cast<const uint8_t*>(from.data);
  auto* target = static_cast<uint8_t*>(to.data);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += run) {
      const int64_t in = row * from.row_stride + column * from.column_stride;
      const int64_t out = row * to.row_stride + column * to.column_stride;
      if (to.type == DataType::float32) {
        kernels.bytes_to_floats(source + in, is_signed, static_cast<float*>(to.data) + out, run);
      } else {
        kernels.floats_to_bytes(static_cast<float*>(from.data) + in, target + out, is_signed, run);
      }
    }
  }
}

/// One side is FP32, and the other BF16. Both have contiguous rows.
void convert_bfloats(const Kernels& kernels, const View2d& from, const View2d& to, int64_t rows,
                     int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    if (to.type == DataType::float32) {
      kernels.bfloats_to_floats(static_cast<uint16_t*>(from.data) + row * from.row_stride,
                                static_cast<float*>(to.data) + row * to.row_stride, columns);
    } else {
      kernels.floats_to_bfloats(static_cast<float*>(from.data) + row * from.row_stride,
                                static_cast<uint16_t*>(to.data) + row * to.row_stride, columns);
    }
  }
}

void copy_from_floats(const View2d& from, const View2d& to, int64_t rows, int64_t columns) {
  switch (to.type) {
    case DataType::float16: return convert<float, uint16_t>(from, to, rows, columns, float_to_half);
    case DataType::bfloat16:
      return convert<float, uint16_t>(from, to, rows, columns, float_to_bfloat);
    case DataType::boolean:
      return convert<float, uint8_t>(from, to, rows, columns, [](float x) { return x != 0; });
    default: std::abort();
  }
}

}  // namespace

void* View2d::at(int64_t row, int64_t column) const {
  const auto width = static_cast<int64_t>(type == DataType::float32 ? 4 : element_bytes(type));
  return static_cast<char*>(data) + (row * row_stride + column * column_stride) * width;
}

void copy_2d(const Kernels& kernels, const View2d& from, const View2d& to, int64_t rows,
             int64_t columns) {
  if (from.type == DataType::float32 && to.has_float_rows()) {
    const auto* source = static_cast<const float*>(from.data);
    auto* target = static_cast<float*>(to.data);
    if (from.column_stride == 1) {
      kernels.apply(
          {{ScalarOp::cast}, {{source, from.row_stride, 1}}, target, to.row_stride, rows, columns});
      return;
    }
    if (from.row_stride == 1 && from.column_stride != 0 && rows > 1) {
      return kernels.transpose(source, from.column_stride, target, to.row_stride, rows, columns);
    }
  }
  if (from.type == to.type) return copy_unchanged(from, to, rows, columns);
  if (is_byte(to.type) || (is_byte(from.type) && from.column_stride == 1)) {
    return convert_bytes(kernels, from, to, rows, columns);
  }
  const bool has_bfloats = from.type == DataType::bfloat16 || to.type == DataType::bfloat16;
  if (has_bfloats && from.column_stride == 1 && to.column_stride == 1) {
    return convert_bfloats(kernels, from, to, rows, columns);
  }
  if (to.type == DataType::float32) return copy_to_floats(from, to, rows, columns);
  copy_from_floats(from, to, rows, columns);
}

}  // namespace ingot::cpu
