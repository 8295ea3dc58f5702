// Moving rectangles of elements between layouts and types.
#pragma once

#include "cpu/microkernels/kernels.h"
#include "ingot/tensor.h"

namespace ingot::cpu {

/// Where the rows and columns of a rectangle lie. The strides count elements.
struct View2d {
  void* data;
  DataType type;
  int64_t row_stride;
  int64_t column_stride;

  void* at(int64_t row, int64_t column) const;
  bool has_float_rows() const { return type == DataType::float32 && column_stride == 1; }
};

inline View2d float_view(const float* data, int64_t row_stride, int64_t column_stride = 1) {
  return {const_cast<float*>(data), DataType::float32, row_stride, column_stride};
}

/// The types are the same, or `to` is FP32, or `from` is FP32 and `to` is 16-bit, 8-bit or boolean.
/// Conversion to 8-bit integers rounds to even, and saturates.
void copy_2d(const Kernels& kernels, const View2d& from, const View2d& to, int64_t rows,
             int64_t columns);

}  // namespace ingot::cpu
