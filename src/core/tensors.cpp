#include "core/tensors.h"

#include "core/text.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace ingot {
namespace {

/// Truncates. Values out of range, which C++ leaves undefined, saturate.
int64_t truncated(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

bool is_minifloat(DataType type) { return is_sub_byte_or_fp8(type) && is_floating(type); }

/// Copies the last two axes in square blocks, so that a transpose stays in the cache.
template <class T>
void copy_2d(const T* from, int64_t row_stride, int64_t column_stride, T* to, int64_t rows,
             int64_t columns) {
  const int64_t block = column_stride == 1 ? std::max<int64_t>(columns, 1) : 32;
  for (int64_t first_row = 0; first_row < rows; first_row += block) {
    const int64_t end_row = std::min(rows, first_row + block);
    for (int64_t first_column = 0; first_column < columns; first_column += block) {
      const int64_t end_column = std::min(columns, first_column + block);
      for (int64_t row = first_row; row < end_row; ++row) {
        for (int64_t column = first_column; column < end_column; ++column) {
          to[row * columns + column] = from[row * row_stride + column * column_stride];
        }
      }
    }
  }
}

template <class T>
void copy_elements(const Tensor& from, int64_t offset, const Ints& all_strides, Tensor& to) {
  Ints shape;
  Ints strides;
  for (size_t axis = 0; axis < all_strides.size(); ++axis) {
    if (to.shape()[axis] == 1) continue;
    shape.push_back(to.shape()[axis]);
    strides.push_back(all_strides[axis]);
  }
  while (shape.size() < 2) {
    shape.insert(shape.begin(), 1);
    strides.insert(strides.begin(), 0);
  }
  const size_t row_axis = shape.size() - 2;
  const int64_t rows = shape[row_axis];
  const int64_t columns = shape.back();
  shape.resize(row_axis);
  for (Position plane(shape); plane.is_valid(); plane.advance()) {
    copy_2d(from.data<T>() + offset + plane.offset(strides), strides[row_axis], strides.back(),
            to.data<T>() + plane.flat() * rows * columns, rows, columns);
  }
}

}  // namespace

double real_at(const Tensor& tensor, int64_t index) {
  switch (tensor.type()) {
    case DataType::float32: return tensor.data<float>()[index];
    case DataType::float64: return tensor.data<double>()[index];
    case DataType::float16: return half_to_float(tensor.data<uint16_t>()[index]);
    case DataType::bfloat16: return bfloat_to_float(tensor.data<uint16_t>()[index]);
    case DataType::uint64: return static_cast<double>(tensor.data<uint64_t>()[index]);
    default:
      if (is_minifloat(tensor.type())) {
        return decode_minifloat(tensor.type(), tensor.data<uint8_t>()[index]);
      }
      return static_cast<double>(integer_at(tensor, index));
  }
}

int64_t integer_at(const Tensor& tensor, int64_t index) {
  switch (tensor.type()) {
    case DataType::int64:
    case DataType::uint64: return tensor.data<int64_t>()[index];
    case DataType::int32: return tensor.data<int32_t>()[index];
    case DataType::uint32: return tensor.data<uint32_t>()[index];
    case DataType::int16: return tensor.data<int16_t>()[index];
    case DataType::uint16: return tensor.data<uint16_t>()[index];
    case DataType::int8: return tensor.data<int8_t>()[index];
    case DataType::uint8: return tensor.data<uint8_t>()[index];
    case DataType::boolean: return tensor.data<uint8_t>()[index] != 0 ? 1 : 0;
    case DataType::uint4: return tensor.data<uint8_t>()[index] & 15;
    case DataType::int4: return ((tensor.data<uint8_t>()[index] & 15) ^ 8) - 8;
    case DataType::uint2: return tensor.data<uint8_t>()[index] & 3;
    case DataType::int2: return ((tensor.data<uint8_t>()[index] & 3) ^ 2) - 2;
    case DataType::undefined: return 0;
    default: return truncated(real_at(tensor, index));
  }
}

void set_real(Tensor& tensor, int64_t index, double value) {
  const auto single = static_cast<float>(value);
  switch (tensor.type()) {
    case DataType::float32: tensor.data<float>()[index] = single; break;
    case DataType::float64: tensor.data<double>()[index] = value; break;
    case DataType::float16: tensor.data<uint16_t>()[index] = float_to_half(single); break;
    case DataType::bfloat16: tensor.data<uint16_t>()[index] = float_to_bfloat(single); break;
    case DataType::boolean: tensor.data<uint8_t>()[index] = value != 0 ? 1 : 0; break;
    default:
      if (is_minifloat(tensor.type())) {
        tensor.data<uint8_t>()[index] = encode_minifloat(tensor.type(), value);
      } else if (tensor.type() == DataType::uint64 && value >= 0x1p63 && value < 0x1p64) {
        tensor.data<uint64_t>()[index] = static_cast<uint64_t>(value);
      } else {
        set_integer(tensor, index, truncated(value));
      }
  }
}

void set_integer(Tensor& tensor, int64_t index, int64_t value) {
  switch (tensor.type()) {
    case DataType::int64:
    case DataType::uint64: tensor.data<int64_t>()[index] = value; break;
    case DataType::int32:
    case DataType::uint32: tensor.data<uint32_t>()[index] = static_cast<uint32_t>(value); break;
    case DataType::int16:
    case DataType::uint16: tensor.data<uint16_t>()[index] = static_cast<uint16_t>(value); break;
    case DataType::int8:
    case DataType::uint8: tensor.data<uint8_t>()[index] = static_cast<uint8_t>(value); break;
    case DataType::int4:
    case DataType::uint4: tensor.data<uint8_t>()[index] = value & 15; break;
    case DataType::int2:
    case DataType::uint2: tensor.data<uint8_t>()[index] = value & 3; break;
    case DataType::undefined: break;
    default: set_real(tensor, index, static_cast<double>(value));
  }
}

void convert_elements(const Tensor& from, Tensor& to, MinifloatRounding rounding) {
  const int64_t count = from.element_count();
  if (count == 0) return;
  if (from.type() == to.type()) {
    std::memcpy(to.data(), from.data(), from.byte_count());
  } else if (from.type() == DataType::float32 && to.type() == DataType::float16) {
    std::transform(from.data<float>(), from.data<float>() + count, to.data<uint16_t>(),
                   [](float value) { return float_to_half(value); });
  } else if (from.type() == DataType::float16 && to.type() == DataType::float32) {
    std::transform(from.data<uint16_t>(), from.data<uint16_t>() + count, to.data<float>(),
                   [](uint16_t value) { return half_to_float(value); });
  } else if (is_minifloat(to.type())) {
    for (int64_t i = 0; i < count; ++i) {
      to.data<uint8_t>()[i] = encode_minifloat(to.type(), real_at(from, i), rounding);
    }
  } else if (is_floating(from.type()) || is_floating(to.type())) {
    for (int64_t i = 0; i < count; ++i) set_real(to, i, real_at(from, i));
  } else {
    for (int64_t i = 0; i < count; ++i) set_integer(to, i, integer_at(from, i));
  }
}

Tensor converted(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor;
  Tensor result(type, tensor.shape());
  convert_elements(tensor, result);
  return result;
}

Tensor scalar_tensor(DataType type, double value) { return filled_tensor(type, {}, value); }

Tensor filled_tensor(DataType type, Ints shape, double value) {
  Tensor result(type, std::move(shape));
  for (int64_t i = 0; i < result.element_count(); ++i) set_real(result, i, value);
  return result;
}

Tensor integer_tensor(const Ints& values) {
  Tensor result(DataType::int64, {std::ssize(values)});
  std::ranges::copy(values, result.data<int64_t>());
  return result;
}

Ints integers_of(const Tensor& tensor) {
  Ints values(tensor.element_count());
  for (int64_t i = 0; i < tensor.element_count(); ++i) values[i] = integer_at(tensor, i);
  return values;
}

Tensor host_copy(const std::string& name, const TensorView& view) {
  Tensor copy(view.type, view.shape);
  if (copy.byte_count() == 0) return copy;
  if (view.location != Location::host || view.data == nullptr) {
    fail("{} must be in host memory", in_quotes(name));
  }
  std::memcpy(copy.data(), view.data, copy.byte_count());
  return copy;
}

Tensor borrowed_tensor(DataType type, Ints shape, void* data) {
  return {type, std::move(shape), std::shared_ptr<void>(std::shared_ptr<void>(), data)};
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape()) return false;
  return a.element_count() == 0 || std::memcmp(a.data(), b.data(), a.byte_count()) == 0;
}

Ints broadcast_strides(const Ints& shape, size_t rank) {
  Ints strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

void copy_strided(const Tensor& from, int64_t offset, const Ints& strides, Tensor& to) {
  if (to.element_count() == 0) return;
  switch (element_bytes(from.type())) {
    case 1: copy_elements<uint8_t>(from, offset, strides, to); break;
    case 2: copy_elements<uint16_t>(from, offset, strides, to); break;
    case 4: copy_elements<uint32_t>(from, offset, strides, to); break;
    default: copy_elements<uint64_t>(from, offset, strides, to);
  }
}

Tensor transposed(const Tensor& tensor, const Ints& permutation) {
  const Ints source_strides = dense_strides(tensor.shape());
  Ints shape;
  Ints strides;
  for (const int64_t axis : permutation) {
    shape.push_back(tensor.shape()[axis]);
    strides.push_back(source_strides[axis]);
  }
  Tensor result(tensor.type(), shape);
  copy_strided(tensor, 0, strides, result);
  return result;
}

}  // namespace ingot
