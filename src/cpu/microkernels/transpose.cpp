#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/simd.h"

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

/// Transposes into rows that are much shorter than a vector and have no gaps, as an image's colour
/// planes and shuffled channels are. Returns how many rows it did.
template <int32_t Columns>
int64_t interleave(const float* input, int64_t input_stride, float* output, int64_t rows) {
  int64_t row = 0;
  for (; row + lanes <= rows; row += lanes) {
    INGOT_UNROLL
    for (int32_t part = 0; part < Columns; ++part) {
      const IntVec places = lane_numbers + part * int32_t{lanes};
      Vec mixed{};
      INGOT_UNROLL
      for (int32_t column = 0; column < Columns; ++column) {
        const Vec plane = load(input + column * input_stride + row);
        mixed = places % Columns == column ? permute(plane, places / Columns) : mixed;
      }
      store(output + row * Columns + part * lanes, mixed);
    }
  }
  return row;
}

}  // namespace

void transpose(const float* input, int64_t input_stride, float* output, int64_t output_stride,
               int64_t rows, int64_t columns) {
  int64_t rows_done = 0;
  if (columns == 2 && output_stride == 2)
    rows_done = interleave<2>(input, input_stride, output, rows);
  if (columns == 3 && output_stride == 3)
    rows_done = interleave<3>(input, input_stride, output, rows);
  for (int64_t column = 0; column < columns; column += lanes) {
    const int64_t width = smaller(lanes, columns - column);
    for (int64_t row = rows_done; row < rows; row += lanes) {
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
