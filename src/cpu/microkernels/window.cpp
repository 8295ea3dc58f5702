// Windows in which each vector of channels keeps to itself: depthwise convolution, convolution in
// small groups, and pooling.
#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// Output pixels in registers. With the widest kernel row they take 15 of AVX2's 16.
constexpr int strip_pixels = 7;

/// The taps of one window that fall on the input.
struct Taps {
  Taps(const Sweep& sweep, int64_t position)
      : origin(position * sweep.stride - sweep.pad_before), end(sweep.kernel) {
    while (begin < end && origin + begin * sweep.dilation < 0) ++begin;
    while (begin < end && origin + (end - 1) * sweep.dilation >= sweep.input) --end;
  }

  /// Where tap 0 falls.
  int64_t origin;
  int64_t begin = 0;
  int64_t end;
};

/// One input row, for one vector of channels.
template <bool IsGrouped>
struct InputRow {
  const float* first;
  int64_t pixel_stride;
  int64_t count;
  /// The lane that each filter reads.
  IntVec sources;

  INGOT_INLINE Vec at(int64_t column) const {
    const Vec x = load(first + column * pixel_stride, count);
    return IsGrouped ? permute(x, sources) : x;
  }
};

/// Adds a kernel row to a strip, and loads each input once. A `Width` of 0 takes any window.
template <int Width, int Stride, int Dilation, class Row>
INGOT_INLINE void add_kernel_row(const Row& input, const Sweep& sweep, int64_t origin,
                                 const float* weights, Vec (&sums)[strip_pixels]) {
  if constexpr (Width == 0) {
    for (int64_t tap = 0; tap < sweep.kernel; ++tap) {
      const Vec weight = load(weights + tap * lanes);
      INGOT_UNROLL
      for (int p = 0; p < strip_pixels; ++p) {
        const int64_t column = origin + p * sweep.stride + tap * sweep.dilation;
        if (!is_inside(column, sweep.input)) continue;
        sums[p] = multiply_add(input.at(column), weight, sums[p]);
      }
    }
  } else {
    Vec taps[Width];
    INGOT_UNROLL
    for (int tap = 0; tap < Width; ++tap) taps[tap] = load(weights + tap * lanes);
    INGOT_UNROLL
    for (int i = 0; i < (strip_pixels - 1) * Stride + (Width - 1) * Dilation + 1; ++i) {
      if (!is_inside(origin + i, sweep.input)) [[unlikely]] {
        continue;
      }
      const Vec x = input.at(origin + i);
      INGOT_UNROLL
      for (int p = 0; p < strip_pixels; ++p) {
        const int distance = i - p * Stride;
        if (distance < 0 || distance >= Width * Dilation || distance % Dilation != 0) continue;
        sums[p] = multiply_add(x, taps[distance / Dilation], sums[p]);
      }
    }
  }
}

template <int Width, int Stride, bool IsGrouped, int Dilation = 1>
void convolve_row(const WindowJob& shared_job, const float* weights, int64_t group_size) {
  const WindowJob job = shared_job;  // A copy, which the stores cannot alias.
  const Sweep& sweep = job.horizontal;
  const Taps rows(job.vertical, job.row);
  const int32_t members = IsGrouped ? static_cast<int32_t>(group_size) : 1;
  const int32_t multiplier = IsGrouped ? job.multiplier : 1;
  const IntVec first_members = lane_numbers / (members * multiplier) * members;
  const int64_t row_weights = sweep.kernel * lanes;
  for (int64_t pixel = 0; pixel < sweep.output; pixel += strip_pixels) {
    const int64_t origin = pixel * sweep.stride - sweep.pad_before;
    for_each_vector(job.channels, [&](int64_t channel,
                                      int64_t count) __attribute__((always_inline)) {
      const float* image = job.image + channel / multiplier;
      const int64_t input_count = count / multiplier;
      Vec sums[strip_pixels];
      const Vec bias = bias_at(job.destination, channel, count);
      INGOT_UNROLL
      for (Vec& sum : sums) sum = bias;
      for (int64_t tap = rows.begin; tap < rows.end; ++tap) {
        const int64_t row = rows.origin + tap * job.vertical.dilation;
        const float* first = image + row * sweep.input * job.pixel_stride;
        for (int32_t member = 0; member < members; ++member) {
          const InputRow<IsGrouped> input{first, job.pixel_stride, input_count,
                                          first_members + member};
          const int64_t index = (channel / lanes * job.vertical.kernel + tap) * members + member;
          add_kernel_row<Width, Stride, Dilation>(input, sweep, origin,
                                                  weights + index * row_weights, sums);
        }
      }
      INGOT_UNROLL
      for (int p = 0; p < strip_pixels; ++p) {
        if (pixel + p < sweep.output) deliver(job.destination, pixel + p, channel, sums[p], count);
      }
    });
  }
}

/// Folds each window with `combine`, and divides the result by `divisor(pixel, columns)`.
template <class Function, class Divisor>
void pool_row(const WindowJob& job, float start, const Function& combine, const Divisor& divisor) {
  const Taps rows(job.vertical, job.row);
  const int64_t row_stride = job.horizontal.input * job.pixel_stride;
  const int64_t row_step = job.vertical.dilation * row_stride;
  const int64_t column_step = job.horizontal.dilation * job.pixel_stride;
  for (int64_t pixel = 0; pixel < job.horizontal.output; ++pixel) {
    const Taps columns(job.horizontal, pixel);
    const int64_t corner = rows.origin * row_stride + columns.origin * job.pixel_stride;
    const float factor = 1 / static_cast<float>(divisor(rows, columns));
    float* output = job.destination.output + pixel * job.destination.output_stride;
    for_each_vector(job.channels, [&](int64_t channel, int64_t count) {
      Vec result = splat(start);
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t x = columns.begin; x < columns.end; ++x) {
          const int64_t offset = corner + y * row_step + x * column_step + channel;
          result = combine(load(job.image + offset, count), result);
        }
      }
      store(output + channel, result * factor, count);
    });
  }
}

int64_t taps_on_padded_input(const Sweep& sweep, const Taps& taps) {
  const int64_t room = sweep.input + sweep.pad_after - taps.origin;
  return smaller(sweep.kernel, (room + sweep.dilation - 1) / sweep.dilation);
}

}  // namespace

void convolve_in_lanes(const WindowJob& job, const float* weights, int64_t group_size) {
  const Sweep& sweep = job.horizontal;
  const auto is = [&](int64_t width, int64_t stride, int64_t dilation = 1) {
    return sweep.kernel == width && sweep.stride == stride && sweep.dilation == dilation;
  };
  if (group_size > 1 || job.multiplier > 1) {
    if (is(3, 1)) return convolve_row<3, 1, true>(job, weights, group_size);
    return convolve_row<0, 0, true>(job, weights, group_size);
  }
  if (is(3, 1)) return convolve_row<3, 1, false>(job, weights, 1);
  if (is(3, 2)) return convolve_row<3, 2, false>(job, weights, 1);
  if (is(5, 1)) return convolve_row<5, 1, false>(job, weights, 1);
  if (is(5, 2)) return convolve_row<5, 2, false>(job, weights, 1);
  if (is(7, 1)) return convolve_row<7, 1, false>(job, weights, 1);
  if (is(3, 1, 2)) return convolve_row<3, 1, false, 2>(job, weights, 1);
  if (is(5, 1, 2)) return convolve_row<5, 1, false, 2>(job, weights, 1);
  convolve_row<0, 0, false>(job, weights, 1);
}

void max_pool(const WindowJob& job) {
  pool_row(
      job, -infinity, [](Vec x, Vec peak) { return max_or_nan(x, peak); },
      [](const Taps& /*rows*/, const Taps& /*columns*/) { return 1; });
}

void average_pool(const WindowJob& job, bool counts_padding) {
  const auto divisor = [&](const Taps& rows, const Taps& columns) {
    if (!counts_padding) return (rows.end - rows.begin) * (columns.end - columns.begin);
    return taps_on_padded_input(job.vertical, rows) * taps_on_padded_input(job.horizontal, columns);
  };
  pool_row(job, 0, [](Vec x, Vec sum) { return x + sum; }, divisor);
}

}  // namespace ingot::cpu::INGOT_ISA
