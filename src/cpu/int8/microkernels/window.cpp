// Depthwise convolution and max pooling of bytes.
#include "cpu/int8/microkernels/words.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int held_pixels = 7;

/// One input row, for one vector of channels. Each lane is a word with a single channel.
struct InputRow {
  const uint8_t* first;
  int64_t pixel_stride;
  /// 0 for a row of the padding.
  int64_t pixels;
  int64_t count;
  IntVec padding;

  template <bool MayBeOutside>
  INGOT_INLINE IntVec at(int64_t column) const {
    if (MayBeOutside && !is_inside(column, pixels)) return padding;
    return load_bytes(first + column * pixel_stride, count);
  }
};

/// Adds a kernel row to the held pixels, and loads each input once. A `Width` of 0 takes any
/// window.
template <int Width, int Stride, bool MayBeOutside>
INGOT_INLINE void add_kernel_row(const InputRow& input, const Sweep& sweep, int64_t origin,
                                 const int32_t* weights, IntVec (&sums)[held_pixels]) {
  if constexpr (Width == 0) {
    for (int64_t tap = 0; tap < sweep.kernel; ++tap) {
      const IntVec weight = load(weights + tap * lanes);
      INGOT_UNROLL
      for (int p = 0; p < held_pixels; ++p) {
        const int64_t column = origin + p * sweep.stride + tap * sweep.dilation;
        add_products(sums[p], input.at<MayBeOutside>(column), weight);
      }
    }
  } else {
    IntVec taps[Width];
    INGOT_UNROLL
    for (int tap = 0; tap < Width; ++tap) taps[tap] = load(weights + tap * lanes);
    INGOT_UNROLL
    for (int i = 0; i < (held_pixels - 1) * Stride + Width; ++i) {
      const IntVec x = input.at<MayBeOutside>(origin + i);
      INGOT_UNROLL
      for (int p = 0; p < held_pixels; ++p) {
        const int tap = i - p * Stride;
        if (tap >= 0 && tap < Width) add_products(sums[p], x, taps[tap]);
      }
    }
  }
}

template <int Width, int Stride>
void convolve_row(const ByteWindowJob& shared_job, const int32_t* weights, int32_t padding,
                  int32_t* output) {
  const ByteWindowJob job = shared_job;  // A copy, which the stores cannot alias.
  const Sweep& sweep = job.horizontal;
  const int64_t top = job.row * job.vertical.stride - job.vertical.pad_before;
  const int64_t span = (held_pixels - 1) * sweep.stride + (sweep.kernel - 1) * sweep.dilation + 1;
  for (int64_t pixel = 0; pixel < job.pixels; pixel += held_pixels) {
    const int64_t origin = (job.first_pixel + pixel) * sweep.stride - sweep.pad_before;
    const bool is_interior = origin >= 0 && origin + span <= sweep.input;
    for_each_vector(
        job.channels, [&](int64_t channel, int64_t count) __attribute__((always_inline)) {
          IntVec sums[held_pixels] = {};
          for (int64_t tap = 0; tap < job.vertical.kernel; ++tap) {
            const int64_t row = top + tap * job.vertical.dilation;
            const bool is_there = is_inside(row, job.vertical.input);
            const InputRow input{
                job.image + (is_there ? row : 0) * sweep.input * job.pixel_stride + channel,
                job.pixel_stride, is_there ? sweep.input : 0, count, padding + IntVec{}};
            const int32_t* taps =
                weights + (channel * job.vertical.kernel + tap * lanes) * sweep.kernel;
            if (is_there && is_interior) {
              add_kernel_row<Width, Stride, false>(input, sweep, origin, taps, sums);
            } else {
              add_kernel_row<Width, Stride, true>(input, sweep, origin, taps, sums);
            }
          }
          INGOT_UNROLL
          for (int p = 0; p < held_pixels; ++p) {
            if (pixel + p < job.pixels)
              store(output + (pixel + p) * strip_filters + channel, sums[p]);
          }
        });
  }
}

/// Pools the channels from `first` on, as many as fill whole `Bytes`, and returns where it stopped.
template <class Bytes>
INGOT_INLINE int64_t pool_pixel(const ByteWindowJob& job, int64_t pixel, uint8_t flip,
                                int64_t first, uint8_t* output) {
  constexpr int64_t width = sizeof(Bytes);
  const int64_t top = job.row * job.vertical.stride - job.vertical.pad_before;
  const int64_t left = pixel * job.horizontal.stride - job.horizontal.pad_before;
  for (; first + width <= job.channels; first += width) {
    Bytes peak{};
    for (int64_t down = 0; down < job.vertical.kernel; ++down) {
      const int64_t y = top + down * job.vertical.dilation;
      if (!is_inside(y, job.vertical.input)) continue;
      for (int64_t across = 0; across < job.horizontal.kernel; ++across) {
        const int64_t x = left + across * job.horizontal.dilation;
        if (!is_inside(x, job.horizontal.input)) continue;
        Bytes quantized;
        __builtin_memcpy(&quantized,
                         job.image + (y * job.horizontal.input + x) * job.pixel_stride + first,
                         width);
        quantized ^= flip;
        peak = quantized > peak ? quantized : peak;
      }
    }
    peak ^= flip;
    __builtin_memcpy(output + first, &peak, width);
  }
  return first;
}

}  // namespace

void convolve_depthwise(const ByteWindowJob& job, const int32_t* weights, int32_t padding,
                        int32_t* sums) {
  const Sweep& sweep = job.horizontal;
  const auto is = [&](int64_t width, int64_t stride) {
    return sweep.kernel == width && sweep.stride == stride && sweep.dilation == 1;
  };
  if (is(3, 1)) return convolve_row<3, 1>(job, weights, padding, sums);
  if (is(3, 2)) return convolve_row<3, 2>(job, weights, padding, sums);
  if (is(5, 1)) return convolve_row<5, 1>(job, weights, padding, sums);
  convolve_row<0, 0>(job, weights, padding, sums);
}

void max_pool_bytes(const ByteWindowJob& shared_job, bool is_signed, uint8_t* output) {
  using WholeVector = uint8_t __attribute__((vector_size(4 * lanes)));
  using ShortVector = uint8_t __attribute__((vector_size(8)));
  const ByteWindowJob job = shared_job;  // A copy, which the stores cannot alias.
  // With its top bit flipped, a signed byte compares as an unsigned one.
  const uint8_t flip = is_signed ? 128 : 0;
  for (int64_t pixel = 0; pixel < job.pixels; ++pixel, output += job.channels) {
    int64_t done = pool_pixel<WholeVector>(job, job.first_pixel + pixel, flip, 0, output);
    done = pool_pixel<ShortVector>(job, job.first_pixel + pixel, flip, done, output);
    pool_pixel<uint8_t>(job, job.first_pixel + pixel, flip, done, output);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
