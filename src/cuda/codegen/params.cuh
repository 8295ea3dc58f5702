// Kernel arguments, shared by the host and the kernels. Strides count elements.
#pragma once

namespace ingot::cuda {

using i64 = long long;

/// Where kernels report an index that is out of range. It is written by one 16-byte store, so that
/// its parts come from the same thread.
struct alignas(16) FaultRecord {
  static constexpr int code_bits = 24;

  i64 index;
  /// The axis's size, above the code. It is 0 until there is a fault.
  i64 size_and_code;
  /// That of the first step whose result was too large for FP16.
  int overflow_code;
};

/// How a kernel says that an index, or a result, is out of range.
struct Fault {
  FaultRecord* record;
  /// The step's number plus one.
  i64 code;

  void raise(i64 index = 0, i64 size = 0) const {
    const i64 size_and_code = size << FaultRecord::code_bits | code;
#ifdef __CUDACC_RTC__
    asm volatile("st.v2.b64 [%0], {%1, %2};" ::"l"(record), "l"(index), "l"(size_and_code));
#else
    *record = {index, size_and_code};
#endif
  }
};

struct AxisParams {
  int kernel;
  int stride;
  int dilation;
  int pad_before;
  int pad_after;
  int input;
  int output;
};

struct ConvParams {
  const void* input;
  const void* weights;
  /// Of batch, height, width and channels.
  i64 input_strides[4];
  /// Output pixels, over the whole batch.
  int rows;
  /// Of one group, as packed.
  int channels;
  int filters;
  int padded_filters;
  AxisParams y;
  AxisParams x;
  bool is_reversed;
  bool follows_in_group;
  /// What the next layer will read.
  const void* next_weights;
  int next_weight_bytes;
  /// The axis across the planes of a volume. Then the first of `input_strides` is that of a plane.
  AxisParams z;
  i64 volume_stride;
};

/// Split-K through global memory.
struct SplitKParams {
  void* partial_sums;
  /// One for each warp of a split tile. They are 0 between kernels.
  unsigned* arrivals;
  /// The tiles before this one are not split.
  unsigned first_tile;
  unsigned parts;
};

/// For a norm that is folded into a GEMM.
struct RowNormParams {
  /// Where the normalised rows go, if they are needed too.
  void* output;
  /// What the norm's bias adds to each filter's sum.
  const float* filter_offsets;
  const float* scale;
  const float* bias;
  /// One number, by which the weights have been divided.
  const float* weight_scale;
  float epsilon;
  float reciprocal_length;
};

/// How an image is cut into patches of output pixels.
struct PatchParams {
  int height;
  int width;
  int down;
  int across;
  /// Over the whole batch.
  int count;
};

/// A stack of matrices, [outer, inner, rows, columns].
struct StackParams {
  void* data;
  i64 strides[4];
};

struct QuantizationParams {
  const float* column_factors;
  float factor;
  float offset;
};

/// A dense tensor seen as [outer, length, inner].
struct RowParams {
  const void* input;
  void* output;
  i64 outer;
  i64 length;
  i64 inner;
};

/// For kernels whose threads each make a few channels of one output pixel.
struct ImageParams {
  const void* input;
  void* output;
  i64 input_strides[4];
  i64 output_pixel_stride;
  unsigned threads;
  int channels;
  AxisParams y;
  AxisParams x;
  bool is_reversed;
  bool follows_in_group;
};

struct CopyParams {
  static constexpr int most = 16;
  /// Addresses are multiples of this.
  static constexpr int alignment = 16;

  void* to[most];
  const void* from[most];
  i64 bytes[most];
};

/// The tensor-core kernels take K in blocks of at most this many bytes.
constexpr int widest_row_bytes = 128;
/// Their weights are permuted within groups of this many filters; see `TileEpilogue`.
constexpr int filter_group = 32;
/// A tile may start at the last filter and still read its whole width.
constexpr int widest_tile = 256;

/// The filter that a packed row holds. Within a group, row 8j + 2q + e becomes sum 2j + e of thread
/// q, and the four threads take turns with `width` filters. A width of 16 doubles the group.
constexpr int filter_of_row(int row, int width) {
  const int group = 4 * width > filter_group ? 4 * width : filter_group;
  const int thread = row % 8 / 2;
  const int sum = row % group / 8 * 2 + row % 2;
  return row / group * group + (sum / width * 4 + thread) * width + sum % width;
}

}  // namespace ingot::cuda
