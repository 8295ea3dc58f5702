// Addresses the matrices of a batched operand.
#pragma once

#include "cpu/elementwise/copy_2d.h"
#include "plan/schedule/step.h"

namespace ingot::cpu {

/// An FP32 operand of four axes, as a list of matrices.
struct MatrixStack {
  MatrixStack(const Operand& operand, const SymbolValues& symbols)
      : shape(evaluate(operand.shape, symbols)), strides(evaluate(operand.strides, symbols)) {}

  int64_t count() const { return shape[0] * shape[1]; }
  int64_t rows() const { return shape[2]; }
  int64_t columns() const { return shape[3]; }
  int64_t row_stride() const { return strides[2]; }
  int64_t column_stride() const { return strides[3]; }

  float* row(int64_t matrix, int64_t row) const {
    const int64_t start = matrix / shape[1] * strides[0] + matrix % shape[1] * strides[1];
    return static_cast<float*>(data) + start + row * row_stride();
  }
  View2d plane(int64_t matrix, int64_t first_row = 0) const {
    return float_view(row(matrix, first_row), row_stride(), column_stride());
  }

  Ints shape;
  Ints strides;
  void* data = nullptr;
};

}  // namespace ingot::cpu
