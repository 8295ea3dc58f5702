// Activations over a rectangle. Each is a long chain of dependent operations, so several rows are
// in flight at once.
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/functions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

template <int Rows, Vec Function(Vec)>
INGOT_INLINE void activate_rows(float* data, int64_t row_stride, int64_t columns) {
  for_each_vector(columns, [&](int64_t column, int64_t count) __attribute__((always_inline)) {
    Vec values[Rows];
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) values[r] = load(data + r * row_stride + column, count);
    INGOT_UNROLL
    for (Vec& value : values) value = Function(value);
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) store(data + r * row_stride + column, values[r], count);
  });
}

template <Vec Function(Vec)>
void activate_with(float* data, int64_t row_stride, int64_t rows, int64_t columns) {
  for (; rows >= tile_rows; rows -= tile_rows, data += tile_rows * row_stride) {
    activate_rows<tile_rows, Function>(data, row_stride, columns);
  }
  if (rows >= 4) {
    activate_rows<4, Function>(data, row_stride, columns);
    rows -= 4;
    data += 4 * row_stride;
  }
  for (; rows > 0; --rows, data += row_stride)
    activate_rows<1, Function>(data, row_stride, columns);
}

}  // namespace

void activate(Activation activation, float* data, int64_t row_stride, int64_t rows,
              int64_t columns) {
  switch (activation) {
    case Activation::none: return;
    case Activation::gelu: return activate_with<gelu>(data, row_stride, rows, columns);
    case Activation::gelu_tanh: return activate_with<gelu_tanh>(data, row_stride, rows, columns);
    case Activation::hard_swish: return activate_with<hard_swish>(data, row_stride, rows, columns);
    case Activation::silu: return activate_with<silu>(data, row_stride, rows, columns);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
