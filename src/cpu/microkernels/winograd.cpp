// The transforms of Winograd's 3x3 convolution. Positions follow the order of the points: 0, then
// each point and its negative from the smallest up, then infinity.
#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr float inner = winograd_inner_point;
constexpr float outer = winograd_outer_point;
constexpr float inner_squared = inner * inner;
constexpr float outer_squared = outer * outer;

INGOT_INLINE void spread(const Vec (&x)[4], Vec (&y)[4]) {
  y[0] = x[2] - x[0];
  y[1] = x[2] + x[1];
  y[2] = x[2] - x[1];
  y[3] = x[3] - x[1];
}

INGOT_INLINE void spread(const Vec (&x)[6], Vec (&y)[6]) {
  constexpr float product = inner_squared * outer_squared;
  constexpr float sum = inner_squared + outer_squared;
  const Vec inner_even = multiply_add(x[2], -outer_squared, x[4]);
  const Vec inner_odd = multiply_add(x[1], -outer_squared, x[3]);
  const Vec outer_even = multiply_add(x[2], -inner_squared, x[4]);
  const Vec outer_odd = multiply_add(x[1], -inner_squared, x[3]);
  y[0] = multiply_add(x[0], product, multiply_add(x[2], -sum, x[4]));
  y[1] = multiply_add(inner_odd, inner, inner_even);
  y[2] = multiply_add(inner_odd, -inner, inner_even);
  y[3] = multiply_add(outer_odd, outer, outer_even);
  y[4] = multiply_add(outer_odd, -outer, outer_even);
  y[5] = multiply_add(x[1], product, multiply_add(x[3], -sum, x[5]));
}

INGOT_INLINE void collect(const Vec (&x)[4], Vec (&y)[2]) {
  y[0] = x[0] + (x[1] + x[2]);
  y[1] = x[3] + (x[1] - x[2]);
}

INGOT_INLINE void collect(const Vec (&x)[6], Vec (&y)[4]) {
  const Vec inner_sum = x[1] + x[2];
  const Vec inner_difference = x[1] - x[2];
  const Vec outer_sum = x[3] + x[4];
  const Vec outer_difference = x[3] - x[4];
  y[0] = x[0] + inner_sum + outer_sum;
  y[1] = multiply_add(inner_difference, inner, outer_difference * outer);
  y[2] = multiply_add(inner_sum, inner_squared, outer_sum * outer_squared);
  y[3] = multiply_add(inner_difference, inner_squared * inner,
                      multiply_add(outer_difference, outer_squared * outer, x[5]));
}

/// Applies `transform` down the columns of a square of side `From`, and then along its rows.
template <int From, int To, class Read, class Transform, class Write>
INGOT_INLINE void transform_square(const Read& read, const Transform& transform,
                                   const Write& write) {
  Vec columns[From][To];
  INGOT_UNROLL
  for (int x = 0; x < From; ++x) {
    Vec column[From];
    INGOT_UNROLL
    for (int y = 0; y < From; ++y) column[y] = read(y * From + x);
    transform(column, columns[x]);
  }
  INGOT_UNROLL
  for (int y = 0; y < To; ++y) {
    Vec row[From];
    Vec result[To];
    INGOT_UNROLL
    for (int x = 0; x < From; ++x) row[x] = columns[x][y];
    transform(row, result);
    INGOT_UNROLL
    for (int x = 0; x < To; ++x) write(y, x, result[x]);
  }
}

/// `Input` and `Result` are `float` or BF16's `uint16_t`.
template <int Side, class Input, class Result>
[[gnu::flatten]] void transform_input(WinogradInputJob job) {
  constexpr int span = Side + 2;
  for_each_vector(job.channels, [&](int64_t channel, int64_t count) {
    // An odd channel is paired with a zero.
    const int64_t stored = sizeof(Result) == 2 ? count + count % 2 : count;
    transform_square<span, span>(
        [&](int pixel) {
          return load(reinterpret_cast<const Input*>(job.pixels[pixel]) + channel, count);
        },
        [](const auto& x, auto& y) { spread(x, y); },
        [&](int y, int x, Vec value) {
          float* position = job.transformed + (y * span + x) * job.position_stride;
          store(reinterpret_cast<Result*>(position) + channel, value, stored);
        });
  });
}

template <class Input>
void transform_input_of(const WinogradInputJob& job) {
  if (job.side == 4) return transform_input<4, Input, float>(job);
#if defined(__AVX512BF16__)
  if (job.writes_pairs) return transform_input<2, Input, uint16_t>(job);
#endif
  transform_input<2, Input, float>(job);
}

template <int Side, bool Activates>
[[gnu::flatten]] void transform_output(WinogradOutputJob job) {
  for_each_vector(job.filters, [&](int64_t filter, int64_t count) {
    const Vec bias = bias_at(job.destination, filter, count);
    const auto finish = [&](int y, int x, Vec sum) {
      if (y >= job.rows || x >= job.columns) return;
      deliver(job.destination, y * job.row_step + x * job.column_step, filter, sum, count);
    };
    alignas(64) float sums[Side * Side * lanes];
    transform_square<Side + 2, Side>(
        [&](int position) {
          return load(job.transformed + position * job.position_stride + filter, count);
        },
        [](const auto& x, auto& y) { collect(x, y); },
        [&](int y, int x, Vec sum) {
          if (!Activates) return finish(y, x, sum + bias);
          store(sums + (y * Side + x) * lanes, sum + bias);
        });
    if (!Activates) return;
    activate(job.activation, sums, lanes, Side * Side, lanes);
    for (int i = 0; i < Side * Side; ++i) finish(i / Side, i % Side, load(sums + i * lanes));
  });
}

}  // namespace

void winograd_input(const WinogradInputJob& job) {
#if defined(__AVX512BF16__)
  if (job.reads_pairs) return transform_input_of<uint16_t>(job);
#endif
  transform_input_of<float>(job);
}

void winograd_output(const WinogradOutputJob& job) {
  if (job.activation == Activation::none) {
    (job.side == 2 ? transform_output<2, false> : transform_output<4, false>)(job);
  } else {
    (job.side == 2 ? transform_output<2, true> : transform_output<4, true>)(job);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
