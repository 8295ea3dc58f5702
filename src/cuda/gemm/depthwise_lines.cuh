// Depthwise convolution with a window of any size, in one to three dimensions. A thread makes
// `width` channels of some neighbours in a line. It loops over the window's lines, and takes each
// in chunks of taps, whose inputs it loads once. Weights are [tap][channel].
//
// Config: Input, Weight, channels, pixel_stride, width, tile_width, chunk, kernel_x, stride_x,
// dilation_x.
#include "cuda/codegen/scalar.cuh"

constexpr int width = Config::width;
constexpr int span =
    (Config::tile_width - 1) * Config::stride_x + (Config::chunk - 1) * Config::dilation_x + 1;
constexpr bool windows_overlap = span < Config::tile_width * Config::chunk;

using Vector = Packed<Config::Input, width>;
using Sums = float[Config::tile_width][width];

/// Adds the first `Taps` of a chunk, whose first input is the pixel `left` of `line`.
template <int Taps>
INLINE void add_chunk(Sums& sums, const Config::Input* line, int left, int line_length,
                      const Config::Weight* weights) {
  const Config::Input* start = line + i64(left) * Config::pixel_stride;
  const auto load_input = [&](int x) {
    return load_or_zero<width>(start + i64(x) * Config::pixel_stride,
                               is_within(left + x, line_length));
  };
  Vector held[windows_overlap ? span : 1];
#pragma unroll
  for (int x = 0; windows_overlap && x < span; ++x) held[x] = load_input(x);
#pragma unroll
  for (int tap = 0; tap < Taps; ++tap) {
    const auto weight = load<width>(weights + tap * Config::channels);
#pragma unroll
    for (int x = 0; x < Config::tile_width; ++x) {
      const int at = x * Config::stride_x + tap * Config::dilation_x;
      const Vector input = windows_overlap ? held[windows_overlap ? at : 0] : load_input(at);
#pragma unroll
      for (int i = 0; i < width; ++i) sums[x][i] += float(input[i]) * float(weight[i]);
    }
  }
}

INLINE void add_line(Sums& sums, const Config::Input* line, int left, int line_length,
                     const Config::Weight* weights) {
  constexpr int rest = Config::kernel_x % Config::chunk;
#pragma unroll 1
  for (int chunk = 0; chunk < Config::kernel_x / Config::chunk; ++chunk) {
    add_chunk<Config::chunk>(sums, line, left, line_length, weights);
    left += Config::chunk * Config::dilation_x;
    weights += Config::chunk * Config::channels;
  }
  if constexpr (rest > 0) add_chunk<rest>(sums, line, left, line_length, weights);
}

extern "C" __global__ void __launch_bounds__(128)
    depthwise_lines(const __grid_constant__ ConvParams p,
                    const __grid_constant__ Epilogue epilogue) {
  constexpr u32 vectors = Config::channels / width;
  const u32 thread = block_number(p.is_reversed) * blockDim.x + threadIdx.x;
  const int channel = thread % vectors * width;
  const Pixel tile =
      Pixel::of_row(thread / vectors, p.y.output, ceil_div(p.x.output, Config::tile_width));
  const int first_x = tile.x * Config::tile_width;
  const i64 first_row = (i64(tile.image) * p.y.output + tile.y) * p.x.output + first_x;
  const auto* volume = static_cast<const Config::Input*>(p.input) +
                       tile.image / p.z.output * p.volume_stride + channel;
  const auto* weights = static_cast<const Config::Weight*>(p.weights) + channel;
  const int front = tile.image % p.z.output * p.z.stride - p.z.pad_before;
  const ConcurrentGroupMember member(p.follows_in_group);
  if (first_row >= p.rows) return;

  Sums sums = {};
#pragma unroll 1
  for (int tap_z = 0; tap_z < p.z.kernel; ++tap_z) {
    const int z = front + tap_z * p.z.dilation;
#pragma unroll 1
    for (int tap_y = 0; tap_y < p.y.kernel; ++tap_y) {
      const int y = tile.y * p.y.stride - p.y.pad_before + tap_y * p.y.dilation;
      if (is_within(z, p.z.input) && is_within(y, p.y.input)) {
        add_line(sums, volume + z * p.input_strides[0] + y * p.input_strides[1],
                 first_x * Config::stride_x - p.x.pad_before, p.x.input, weights);
      }
      weights += Config::kernel_x * Config::channels;
    }
  }

  const auto columns = epilogue.load_columns<width>(channel);
#pragma unroll
  for (int x = 0; x < Config::tile_width; ++x) {
    if (first_x + x >= p.x.output) break;
    const i64 row = first_row + x;
    epilogue.finish(sums[x], columns, epilogue.load_cells<width>(row, channel), row, channel);
  }
}
