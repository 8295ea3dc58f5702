// The inner loops, which are compiled once for each instruction set. They share only plain data
// with the rest of Ingot: the linker could pick the AVX-512 copy of a shared inline function.
// Sizes and strides count elements.
#pragma once

#include <cstdint>

#include "ops/scalar.h"

namespace ingot::cpu {

constexpr int64_t most_lanes = 16;
/// The rows of sums that a product keeps in registers.
constexpr int64_t tile_rows = 6;

/// Where sums go, as clamp(sum + bias + residual). The pointers are those of the first sum.
struct Destination {
  float* output = nullptr;
  int64_t output_stride = 0;
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  float low = -__builtin_inff();
  float high = __builtin_inff();
};

/// Some rows times one panel of weights. A row is made of `taps` runs of `depth` elements.
struct ProductJob {
  /// A run starts `offset` elements behind runs[tap * tap_stride + row].
  const float* const* runs = nullptr;
  int64_t tap_stride = 0;
  int64_t offset = 0;
  int64_t taps = 1;
  int64_t depth = 0;
  int64_t rows = 0;
  /// At most the `panel_width` of the instruction set.
  int64_t columns = 0;
  /// [taps * depth, columns rounded up to whole vectors].
  const float* panel = nullptr;
  /// Whether the sums go on from what the output holds.
  bool resumes = false;
  Destination destination;
  /// Weights to bring into the cache meanwhile.
  const float* upcoming = nullptr;
  int64_t upcoming_count = 0;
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
  int64_t channels = 0;
  Sweep vertical;
  Sweep horizontal;
  int64_t row = 0;
  Destination destination;
};

enum class Combine { sum, max, min, product };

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
};

struct SoftmaxJob {
  const float* input = nullptr;
  float* output = nullptr;
  int64_t length = 0;
  /// The softmax is taken of input * scale + mask.
  float scale = 1;
  const float* mask = nullptr;
  bool is_log = false;
  bool zeroes_nan_row = false;
};

struct Kernels {
  int64_t lanes;
  /// The columns of sums that a product keeps in registers.
  int64_t panel_width;

  void (*multiply)(const ProductJob& job);
  /// A convolution whose groups each have `group_size` channels and as many filters. The size
  /// divides `lanes`. The weights are [vector of filters, kernel row, channel, kernel column,
  /// lane].
  void (*convolve_in_lanes)(const WindowJob& job, const float* weights, int64_t group_size);
  void (*max_pool)(const WindowJob& job);
  void (*average_pool)(const WindowJob& job, bool counts_padding);
  /// Returns false, having done nothing, if the function has no vector form.
  bool (*apply)(const FunctionJob& job);
  /// output[row * output_stride + column] = input[column * input_stride + row].
  void (*transpose)(const float* input, int64_t input_stride, float* output, int64_t output_stride,
                    int64_t rows, int64_t columns);
  void (*softmax)(const SoftmaxJob& job);
  /// `bias` may be null.
  void (*layer_norm)(const float* input, const float* scale, const float* bias, float* output,
                     int64_t length, float epsilon);
  /// Combines the `length` rows of a matrix into one, and divides that by `divisor`.
  void (*reduce)(Combine combine, const float* input, int64_t length, int64_t row_stride,
                 int64_t columns, float divisor, float* output);
};

namespace portable {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace avx512 {
extern const Kernels kernels;
}

}  // namespace ingot::cpu
