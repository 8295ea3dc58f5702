// The inner loops of 8-bit layers: unsigned inputs times signed weights, summed exactly in 32 bits.
// As with `Kernels`, they are compiled once for each instruction set, and share only plain data.
//
// A word is four bytes that hold neighbouring channels: four of 8 bits each, or two that
// have been widened to 16; see `IntegerKernels::channels_per_word`.
#pragma once

#include "cpu/microkernels/kernels.h"

namespace ingot::cpu {

/// Sums pass from a GEMM to its epilogue in rows of this many filters.
constexpr int64_t strip_filters = 64;

constexpr int64_t picture_channels = 3;
/// The output pixels that a depthwise convolution makes at once.
constexpr int held_pixels = 7;
/// Its words hold one channel of this many rows.
constexpr int64_t rows_in_word(int64_t channels_per_word) { return channels_per_word == 4 ? 3 : 2; }

/// The runs of a row, less those at either end that are all zeros.
struct UsedRuns {
  int32_t begin;
  int32_t end;
};

/// Some rows times the weights of one strip. A row is made of `runs` runs of `words` words.
struct IntegerGemmJob {
  /// A run starts run_offsets[run] bytes behind rows[row].
  const uint8_t* const* rows;
  int64_t row_count;
  /// In bytes. Most rows lie this far behind the one before.
  int64_t row_stride;
  const int64_t* run_offsets;
  int64_t runs;
  int64_t words;
  int64_t filters;
  /// Panels of [word, filter], each of at most `panel_width` filters, in whole vectors.
  const int32_t* weights;
  int32_t* sums;
  /// Weights to bring into the cache meanwhile.
  const int32_t* upcoming;
  int64_t upcoming_words;
  /// Null, or one for each row. A kernel may multiply the other runs too.
  const UsedRuns* used_runs;
};

/// Some pixels of one output row of a window that slides over a channels-last image.
struct ByteWindowJob {
  const uint8_t* image;
  int64_t pixel_stride;
  int64_t channels;
  Sweep vertical;
  Sweep horizontal;
  int64_t row;
  int64_t first_pixel;
  int64_t pixels;
};

/// One number for each filter if `step` is 1. If it is 0, `data` holds `most_lanes` copies of one.
struct PerFilter {
  const float* data = nullptr;
  int64_t step = 0;
};

/// Turns a strip of sums into clamp(sum * scale + bias + residual * residual_scale, low, high). For
/// bytes, that is rounded, moved by the zero point, and saturated.
struct RescaleJob {
  const int32_t* sums = nullptr;
  int64_t rows = 0;
  int64_t filters = 0;
  const float* scale = nullptr;
  const float* bias = nullptr;
  const void* residual = nullptr;
  bool has_byte_residual = false;
  int64_t residual_stride = 0;
  PerFilter residual_scale;
  /// Whether the next three matter.
  bool has_bounds = false;
  PerFilter low;
  PerFilter high;
  int32_t zero_point = 0;
  void* output = nullptr;
  bool has_byte_output = false;
  int64_t output_stride = 0;
};

/// Neighbouring activations of one row, rounded to signed bytes.
struct RoundedBlock {
  static constexpr int64_t size = 32;

  /// Of each eight activations, one word has those at even places and the next those at odd ones,
  /// as the low and the high nibbles of a word of weights do.
  int32_t words[size / 4];
  float scale;
  /// Of the bytes.
  float sum;
  int32_t first_sums;
};

/// What comes before the codes of a block; see `BlockLayout`.
enum class NibbleHeader { scales, paired_scales, scales_and_zero_points };

/// Some rows times neighbouring panels of 4-bit weights. Each is a `BlockPanel` of two vectors,
/// with unsigned codes.
struct NibbleJob {
  /// `blocks` for each row.
  const RoundedBlock* rows;
  int64_t row_count;
  int64_t blocks;
  const float* weights;
  int64_t panel_stride;
  int64_t blocks_for_each_scale;
  NibbleHeader header;
  float* output;
  int64_t output_stride;
  int64_t columns;
};

struct IntegerKernels {
  const char* name;
  int64_t lanes;
  int64_t panel_width;
  int64_t channels_per_word;
  /// If not 0, `multiply` takes this many rows and words at once. The words of a run must be a
  /// multiple of it. Behind any row it may read that many more, and write their sums.
  int64_t matrix_side;
  /// Whether each window is first copied into one run. Otherwise each run is padded to whole
  /// matrices.
  bool gathers_windows;
  /// Whether `multiply` needs weights that have been cut down; see `saturation.h`.
  bool saturates;

  void (*multiply)(const IntegerGemmJob& job);
  /// For at most one strip of channels. The weights are [vector of channels, word of rows, column,
  /// lane]. The sums need room for a multiple of `held_pixels`.
  void (*convolve_depthwise)(const ByteWindowJob& job, const int32_t* weights, int32_t padding,
                             int32_t* sums);
  void (*max_pool)(const ByteWindowJob& job, bool is_signed, uint8_t* output);
  void (*rescale)(const RescaleJob& job);
  /// Copies bytes into the elements that words are made of.
  void (*copy_channels)(const uint8_t* input, void* output, int64_t count);
  /// Makes pixels of a line in each of `picture_channels` planes.
  void (*interleave_planes)(const uint8_t* first, int64_t plane_stride, int64_t count,
                            uint8_t* pixels);
  void (*round_blocks)(const float* values, int64_t count, RoundedBlock* blocks);
  void (*multiply_nibbles)(const NibbleJob& job);
};

namespace portable {
extern const IntegerKernels integer_kernels;
}
namespace avx2 {
extern const IntegerKernels paired_kernels;
extern const IntegerKernels byte_kernels;
extern const IntegerKernels integer_kernels;
}  // namespace avx2
namespace neon_dot {
extern const IntegerKernels integer_kernels;
}
namespace avx_vnni {
extern const IntegerKernels integer_kernels;
}
namespace avx512_vnni {
extern const IntegerKernels integer_kernels;
/// The same, but for a GEMM on Intel's AMX.
extern const IntegerKernels amx_kernels;
extern const IntegerKernels amx_in_place_kernels;
}  // namespace avx512_vnni

}  // namespace ingot::cpu
