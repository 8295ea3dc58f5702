#include "cpu/kernels/entry_points.h"
#include "cpu/kernels/simd.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// Each round of zips rotates the bits of (vector, lane) by one, until the two have changed places.
INGOT_INLINE void transpose_square(Vec (&square)[lanes]) {
  INGOT_UNROLL
  for (int round = 1; round < lanes; round *= 2) {
    Vec zipped[lanes];
    INGOT_UNROLL
    for (int64_t i = 0; i < lanes / 2; ++i) {
      zipped[2 * i] = zip_low(square[i], square[i + lanes / 2]);
      zipped[2 * i + 1] = zip_high(square[i], square[i + lanes / 2]);
    }
    INGOT_UNROLL
    for (int i = 0; i < lanes; ++i) square[i] = zipped[i];
  }
}

}  // namespace

void transpose(const float* input, int64_t input_stride, float* output, int64_t output_stride,
               int64_t rows, int64_t columns) {
  for (int64_t column = 0; column < columns; column += lanes) {
    const int64_t width = smaller(lanes, columns - column);
    for (int64_t row = 0; row < rows; row += lanes) {
      const int64_t height = smaller(lanes, rows - row);
      Vec square[lanes];
      INGOT_UNROLL
      for (int i = 0; i < lanes; ++i) {
        square[i] = i < width ? load(input + (column + i) * input_stride + row, height) : Vec{};
      }
      transpose_square(square);
      INGOT_UNROLL
      for (int i = 0; i < lanes; ++i) {
        if (i < height) store(output + (row + i) * output_stride + column, square[i], width);
      }
    }
  }
}

}  // namespace ingot::cpu::INGOT_ISA
