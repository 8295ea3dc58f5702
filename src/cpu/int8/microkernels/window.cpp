// Depthwise convolution and max pooling of bytes.
#include "cpu/int8/microkernels/words.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int word_rows = static_cast<int>(rows_in_word(channels_per_word));
constexpr int element_bits = 32 / channels_per_word;

/// Some input rows below each other, for one vector of channels. Each lane is a word with one
/// channel of all of them.
class InputRows {
 public:
  INGOT_INLINE InputRows(const ByteWindowJob& job, int64_t first_tap, int32_t padding)
      : pixel_stride_(job.pixel_stride), pixels_(job.horizontal.input) {
    const Sweep& down = job.vertical;
    INGOT_UNROLL
    for (int i = 0; i < word_rows; ++i) {
      const int64_t row = job.row * down.stride - down.pad_before + (first_tap + i) * down.dilation;
      const bool is_there = is_inside(row, down.input);
      rows_[i] = job.image + (is_there ? row : 0) * pixels_ * pixel_stride_;
      masks_[i] = is_there ? mask_of_element(i) : 0;
      padding_ |= padding << i * element_bits;
    }
  }

  template <bool MayBeOutside>
  INGOT_INLINE IntVec at(int64_t column, int64_t channel, int64_t count) const {
    IntVec words = padding_;
    if (MayBeOutside && !is_inside(column, pixels_)) return words;
    INGOT_UNROLL
    for (int i = 0; i < word_rows; ++i) {
      words = merged(words, i, rows_[i] + column * pixel_stride_ + channel, count);
    }
    return words;
  }

 private:
#if defined(__AVX512VNNI__)
  static constexpr uint64_t mask_of_element(int i) { return uint64_t{0x1111111111111111} << i; }

  INGOT_INLINE IntVec merged(IntVec words, int i, const uint8_t* from, int64_t count) const {
    const __m128i bytes = __builtin_constant_p(count) != 0 && count == lanes
                              ? _mm_loadu_si128(reinterpret_cast<const __m128i*>(from))
                              : _mm_maskz_loadu_epi8(all_lanes >> (lanes - count), from);
    const IntVec sources = lane_numbers * 0x01010101;
    return __builtin_bit_cast(
        IntVec, _mm512_mask_shuffle_epi8(__builtin_bit_cast(__m512i, words), masks_[i],
                                         _mm512_maskz_broadcast_i32x4(all_lanes, bytes),
                                         __builtin_bit_cast(__m512i, sources)));
  }
#else
  static constexpr uint64_t mask_of_element(int i) { return uint64_t{0xFF} << i * element_bits; }

  INGOT_INLINE IntVec merged(IntVec words, int i, const uint8_t* from, int64_t count) const {
    const auto mask = static_cast<int32_t>(masks_[i]);
    if (mask == 0) return words;
    return (words & ~mask) | load_bytes(from, count) << i * element_bits;
  }
#endif

  const uint8_t* rows_[word_rows];
  /// Where each row goes, or 0 for one in the padding.
  uint64_t masks_[word_rows];
  int64_t pixel_stride_;
  int64_t pixels_;
  IntVec padding_{};
};

/// Adds some kernel rows to the held pixels, and loads each input once. A `Width` of 0 takes any
/// window.
template <int Width, int Stride, bool MayBeOutside>
INGOT_INLINE void add_kernel_rows(const InputRows& input, const Sweep& sweep, int64_t origin,
                                  int64_t channel, int64_t count, const int32_t* weights,
                                  IntVec (&sums)[held_pixels]) {
  if constexpr (Width == 0) {
    for (int64_t tap = 0; tap < sweep.kernel; ++tap) {
      const IntVec weight = load(weights + tap * lanes);
      INGOT_UNROLL
      for (int p = 0; p < held_pixels; ++p) {
        const int64_t column = origin + p * sweep.stride + tap * sweep.dilation;
        add_products(sums[p], input.at<MayBeOutside>(column, channel, count), weight);
      }
    }
  } else {
    IntVec taps[Width];
    INGOT_UNROLL
    for (int tap = 0; tap < Width; ++tap) taps[tap] = load(weights + tap * lanes);
    INGOT_UNROLL
    for (int i = 0; i < (held_pixels - 1) * Stride + Width; ++i) {
      const IntVec x = input.at<MayBeOutside>(origin + i, channel, count);
      INGOT_UNROLL
      for (int p = 0; p < held_pixels; ++p) {
        const int tap = i - p * Stride;
        if (tap >= 0 && tap < Width) add_products(sums[p], x, taps[tap]);
      }
    }
  }
}

/// Adds the kernel's rows from `first_tap` on that one word holds, or starts the sums with them.
template <int Width, int Stride, bool Resumes>
void convolve_rows(const ByteWindowJob& shared_job, int64_t first_tap, const int32_t* weights,
                   int32_t padding, int32_t* output) {
  const ByteWindowJob job = shared_job;  // A copy, which the stores cannot alias.
  const Sweep& sweep = job.horizontal;
  const InputRows input(job, first_tap, padding);
  const int64_t channel_words = (job.vertical.kernel + word_rows - 1) / word_rows * sweep.kernel;
  const int64_t span = (held_pixels - 1) * sweep.stride + (sweep.kernel - 1) * sweep.dilation + 1;
  weights += first_tap / word_rows * sweep.kernel * lanes;
  for (int64_t pixel = 0; pixel < job.pixels; pixel += held_pixels) {
    const int64_t origin = (job.first_pixel + pixel) * sweep.stride - sweep.pad_before;
    const bool is_interior = origin >= 0 && origin + span <= sweep.input;
    for_each_vector(
        job.channels, [&](int64_t channel, int64_t count) __attribute__((always_inline)) {
          int32_t* place = output + pixel * strip_filters + channel;
          const int32_t* taps = weights + channel * channel_words;
          IntVec sums[held_pixels];
          INGOT_UNROLL
          for (int p = 0; p < held_pixels; ++p) {
            sums[p] = Resumes ? load(place + p * strip_filters) : IntVec{};
          }
          if (is_interior) {
            add_kernel_rows<Width, Stride, false>(input, sweep, origin, channel, count, taps, sums);
          } else {
            add_kernel_rows<Width, Stride, true>(input, sweep, origin, channel, count, taps, sums);
          }
          INGOT_UNROLL
          for (int p = 0; p < held_pixels; ++p) store(place + p * strip_filters, sums[p]);
        });
  }
}

template <int Width, int Stride>
void convolve_row(const ByteWindowJob& job, const int32_t* weights, int32_t padding,
                  int32_t* output) {
  convolve_rows<Width, Stride, false>(job, 0, weights, padding, output);
  for (int64_t tap = word_rows; tap < job.vertical.kernel; tap += word_rows) {
    convolve_rows<Width, Stride, true>(job, tap, weights, padding, output);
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
