// The inner loops, which are compiled once for each instruction set. They share only plain data
// with the rest of Ingot: the linker could pick the AVX-512 copy of a shared inline function.
// Sizes and strides count elements.
#pragma once

#include <cstdint>

#include "ops/formulas/tap.h"
#include "ops/math/scalar.h"

namespace ingot::cpu {

constexpr int64_t most_lanes = 16;
/// The rows of sums that a GEMM keeps in registers.
constexpr int64_t tile_rows = 6;
/// The sums that a GEMM of one row needs in flight to keep a core busy.
constexpr int64_t one_row_vectors = 8;
constexpr int64_t most_dot_columns = 4;
constexpr int narrow_panel_vectors = 4;

/// Where sums go, as clamp(sum + bias + residual). The pointers are those of the first sum.
struct Destination {
  float* output = nullptr;
  int64_t output_stride = 0;
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  /// In place of `output` and `residual`, and only for `BfloatKernels`.
  uint16_t* bfloat_output = nullptr;
  const uint16_t* bfloat_residual = nullptr;
};

/// What commonly follows a layer, and is more than a clamp.
enum class Activation { none, gelu, gelu_tanh, hard_swish, silu };

/// Some rows times one panel of weights. A row is made of `taps` runs of `depth` elements.
struct GemmJob {
  /// A run starts `offset` elements behind runs[tap * tap_stride + row].
  const float* const* runs = nullptr;
  int64_t tap_stride = 0;
  int64_t offset = 0;
  int64_t taps = 1;
  int64_t k_size = 0;
  int64_t rows = 0;
  /// At most the `panel_width` of the instruction set.
  int64_t columns = 0;
  /// [taps * depth, columns rounded up to whole vectors].
  const float* panel = nullptr;
  /// Whether the sums go on from what the output holds.
  bool resumes = false;
  Destination destination;
  /// Is applied to each tile, while that is in the first-level cache.
  Activation activation = Activation::none;
  /// Weights to bring into the cache meanwhile.
  const float* upcoming = nullptr;
  int64_t upcoming_count = 0;
  /// The run of zeros that stands for padding. A tile skips a tap where all its rows have it.
  const float* padding = nullptr;
};

/// What turns the sums of a paired GEMM into the true ones, for its rows or its columns.
struct PairingTerms {
  /// The sum of the products within pairs, which a paired GEMM adds to each result.
  const float* excess;
  /// What undoes the normalisation.
  const float* scales;
};

/// A GEMM of normalised operands with one tap, which takes K in threes: it computes
/// x0 * w0 + x1 * w1 as (x0 + w1) * (x1 + w0), less x0 * x1 and w0 * w1, and then adds x2 * w2.
struct PairedJob {
  /// It has at most `paired_panel_width` columns.
  GemmJob product;
  PairingTerms rows;
  PairingTerms columns;
  /// Whether this is the last part of K. Until then the output holds bare sums.
  bool finishes;
};

/// Copies one row for a paired GEMM, scaled to a mean square near 1.
struct NormaliseJob {
  /// As in `GemmJob`.
  const float* const* runs;
  int64_t tap_stride;
  int64_t taps;
  int64_t k_size;
  /// For each element: what to multiply it by, and 1 where it starts a pair, else 0.
  const float* factors;
  const float* starts_pair;
  /// This and `starts_pair` have room for whole vectors, and `output` for one more.
  float* output;
  float* excess;
  float* scale;
};

/// Winograd's F(4, 3) interpolates at 0, these, their negatives and infinity. With them it rounds
/// several times less than with the textbook's 1 and 2. F(2, 3) uses 0, 1, -1 and infinity.
constexpr float winograd_inner_point = 0.625F;
constexpr float winograd_outer_point = 1.5F;

/// The transform of one square of side + 2 input pixels.
struct WinogradInputJob {
  /// 2 or 4.
  int64_t side;
  /// Row by row.
  const float* const* pixels;
  int64_t channels;
  float* transformed;
  int64_t position_stride;
  /// Only for `BfloatKernels`: whether the pixels, and the results, are pairs of BF16 numbers.
  bool reads_pairs;
  bool writes_pairs;
};

/// The transform back to a square of output pixels, of which `rows` by `columns` are in the image.
struct WinogradOutputJob {
  int64_t side;
  const float* transformed;
  int64_t position_stride;
  int64_t filters;
  int64_t rows;
  int64_t columns;
  /// How far apart the square's rows and its columns are, in pixels of the output.
  int64_t row_step;
  int64_t column_step;
  Destination destination;
  Activation activation;
};

/// A window's path along one axis.
struct Sweep {
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
  int64_t input;
  int64_t output;
};

/// One output row of a window that slides over a channels-last image.
struct WindowJob {
  const float* image = nullptr;
  int64_t pixel_stride = 0;
  /// Of the output, which has `multiplier` for each of the image's.
  int64_t channels = 0;
  int32_t multiplier = 1;
  Sweep vertical;
  Sweep horizontal;
  int64_t row = 0;
  Destination destination;
};

/// An operand of an element-wise function.
struct Source {
  const float* data;
  int64_t row_stride;
  /// 1, or 0 where `data` holds `most_lanes` copies of one value.
  int64_t step;
};

struct FunctionJob {
  ScalarFunction function;
  Source sources[3];
  float* output;
  int64_t output_stride;
  int64_t rows;
  int64_t columns;
  /// For `sigmoid`: whether the result is multiplied by the operand, which gives SiLU.
  bool gates_operand = false;
};

struct SoftmaxJob {
  const float* input = nullptr;
  float* output = nullptr;
  int64_t rows = 0;
  int64_t length = 0;
  /// Of the input and the output.
  int64_t row_stride = 0;
  bool is_log = false;
};

/// Turns a block of attention's scores into exp(score * scale + biases - peak), in place.
struct AttentionWeightsJob {
  /// Each row is followed by room for a whole vector.
  float* scores;
  int64_t row_stride;
  int64_t rows;
  int64_t length;
  /// The keys that each row sees. The others get a weight of 0.
  const int64_t* begins;
  const int64_t* ends;
  float scale;
  /// Those that are absent have no data, and come last.
  Source biases[2];
  bool zeroes_nan_rows;
  /// For each row, `most_lanes` apart: a vector of the factor that would make its sum 1.
  float* factors;
};

using BlendTap = formulas::Tap<float>;

/// Pixels, each a weighted sum of the input's pixels or the largest of the weighted ones.
struct BlendJob {
  const float* input = nullptr;
  int64_t channels = 0;
  /// `tap_count` for each pixel.
  const BlendTap* taps = nullptr;
  int64_t tap_count = 0;
  int64_t pixels = 1;
  float* output = nullptr;
  int64_t output_stride = 0;
  bool takes_largest = false;
  /// Whether the results go on from what the output holds, and not from `start`.
  bool resumes = false;
  float start = 0;
};

/// One row times a matrix that is read where it lies.
struct GemvJob {
  const float* row;
  const float* matrix;
  int64_t matrix_stride;
  int64_t k_size;
  int64_t columns;
  float* output;
};

struct BlockKernels;
struct StatisticKernels;

struct Kernels {
  int64_t lanes;
  /// The columns of sums that a GEMM keeps in registers.
  int64_t panel_width;
  int64_t paired_panel_width;

  void (*multiply)(const GemmJob& job);
  /// For one row and one tap, over neighbouring full panels with `one_row_vectors` in all. It gives
  /// the same bits as `multiply`.
  void (*multiply_one_row)(const GemmJob& job);
  /// For one tap. The panel is [K, `narrow_panel_vectors` vectors] of FP16 or BF16.
  void (*multiply_narrow)(const GemmJob& job, bool is_bfloat);
  /// For up to `most_dot_columns`. The weights are [tap, vector of K, column, lane].
  void (*multiply_by_dots)(const GemmJob& job);
  /// The matrix is [K, columns] for the first, and [columns, K] for the second.
  void (*gemv)(const GemvJob& job);
  void (*gemv_transposed)(const GemvJob& job);
  void (*multiply_paired)(const PairedJob& job);
  void (*normalise_row)(const NormaliseJob& job);
  void (*winograd_input)(const WinogradInputJob& job);
  void (*winograd_output)(const WinogradOutputJob& job);
  /// A convolution whose groups each have `group_size` channels. A group's filters
  /// divide `lanes`. The weights are [vector of filters, kernel row, channel, kernel column,
  /// lane].
  void (*convolve_in_lanes)(const WindowJob& job, const float* weights, int64_t group_size);
  void (*max_pool)(const WindowJob& job);
  void (*average_pool)(const WindowJob& job, bool counts_padding);
  /// In place.
  void (*activate)(Activation activation, float* data, int64_t row_stride, int64_t rows,
                   int64_t columns);
  /// Returns false, having done nothing, if the function has no vector form.
  bool (*apply)(const FunctionJob& job);
  /// output[row * output_stride + column] = input[column * input_stride + row].
  void (*transpose)(const float* input, int64_t input_stride, float* output, int64_t output_stride,
                    int64_t rows, int64_t columns);
  void (*bytes_to_floats)(const uint8_t* input, bool is_signed, float* output, int64_t length);
  /// Rounds to even, and saturates.
  void (*floats_to_bytes)(const float* input, uint8_t* output, bool is_signed, int64_t length);
  void (*bfloats_to_floats)(const uint16_t* input, float* output, int64_t length);
  void (*floats_to_bfloats)(const float* input, uint16_t* output, int64_t length);
  void (*blend)(const BlendJob& job);
  void (*softmax)(const SoftmaxJob& job);
  void (*attention_weights)(const AttentionWeightsJob& job);
  const StatisticKernels* statistics;
  const BlockKernels* blocks;
};

namespace portable {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace neon {
extern const Kernels kernels;
}
namespace avx512 {
extern const Kernels kernels;
}

}  // namespace ingot::cpu
