// Depthwise convolution. A thread makes `width` channels of a small tile of pixels, so that it
// loads each input once for all the windows that hold it. Weights are [tap][channel].
//
// Config: Input, Weight, channels, pixel_stride, width, tile_height, tile_width, and the window's
// kernel, stride and dilation in y and x.
#include "cuda/codegen/scalar.cuh"

constexpr int width = Config::width;
constexpr int taps = Config::kernel_y * Config::kernel_x;
constexpr int span_y =
    (Config::tile_height - 1) * Config::stride_y + (Config::kernel_y - 1) * Config::dilation_y + 1;
constexpr int span_x =
    (Config::tile_width - 1) * Config::stride_x + (Config::kernel_x - 1) * Config::dilation_x + 1;
constexpr bool holds_weights = taps <= 9;

using Vector = Packed<Config::Input, width>;
using Weights = Packed<Config::Weight, width>;

extern "C" __global__ void __launch_bounds__(128)
    depthwise(const __grid_constant__ ConvParams p, const __grid_constant__ Epilogue epilogue) {
  constexpr u32 vectors = Config::channels / width;
  const u32 thread = block_number(p.is_reversed) * blockDim.x + threadIdx.x;
  const int channel = thread % vectors * width;
  const Pixel tile = Pixel::of_row(thread / vectors, ceil_div(p.y.output, Config::tile_height),
                                   ceil_div(p.x.output, Config::tile_width));
  const int first_y = tile.y * Config::tile_height;
  const int first_x = tile.x * Config::tile_width;
  const int first_row = (tile.image * p.y.output + first_y) * p.x.output + first_x;
  const int top = first_y * Config::stride_y - p.y.pad_before;
  const int left = first_x * Config::stride_x - p.x.pad_before;
  const auto* corner = static_cast<const Config::Input*>(p.input) +
                       tile.image * p.input_strides[0] + top * p.input_strides[1] +
                       i64(left) * Config::pixel_stride + channel;

  const auto load_weight = [&](int tap) {
    return load<width>(static_cast<const Config::Weight*>(p.weights) + tap * Config::channels +
                       channel);
  };
  Weights held[holds_weights ? taps : 1];
#pragma unroll
  for (int tap = 0; holds_weights && tap < taps; ++tap) held[tap] = load_weight(tap);
  const ConcurrentGroupMember member(p.follows_in_group);
  if (first_row >= p.rows) return;

  const auto columns = epilogue.load_columns<width>(channel);
  float sums[Config::tile_height][Config::tile_width][width] = {};
#pragma unroll
  for (int down = 0; down < span_y; ++down) {
    const bool has_line = is_within(top + down, p.y.input);
    const auto* source = corner + down * p.input_strides[1];
    Vector line[span_x];
#pragma unroll
    for (int x = 0; x < span_x; ++x) {
      line[x] = load_or_zero<width>(source + x * Config::pixel_stride,
                                    has_line && is_within(left + x, p.x.input));
    }
#pragma unroll
    for (int y = 0; y < Config::tile_height; ++y) {
      const int reach = down - y * Config::stride_y;
      const int tap_y = reach / Config::dilation_y;
      if (reach < 0 || reach % Config::dilation_y != 0 || tap_y >= Config::kernel_y) continue;
#pragma unroll
      for (int tap_x = 0; tap_x < Config::kernel_x; ++tap_x) {
        const int tap = tap_y * Config::kernel_x + tap_x;
        const Weights weight = holds_weights ? held[holds_weights ? tap : 0] : load_weight(tap);
#pragma unroll
        for (int x = 0; x < Config::tile_width; ++x) {
          const Vector& input = line[x * Config::stride_x + tap_x * Config::dilation_x];
#pragma unroll
          for (int i = 0; i < width; ++i) sums[y][x][i] += float(input[i]) * float(weight[i]);
        }
      }
    }
  }

#pragma unroll
  for (int y = 0; y < Config::tile_height; ++y) {
#pragma unroll
    for (int x = 0; x < Config::tile_width; ++x) {
      if (first_y + y >= p.y.output || first_x + x >= p.x.output) continue;
      const i64 row = i64(first_row + y * p.x.output) + x;
      epilogue.finish(sums[y][x], columns, epilogue.load_cells<width>(row, channel), row, channel);
    }
  }
}
