// Brings a convolution's input to the layer's type, channels last, with a multiple of eight
// channels. A block of y.stride by x.stride pixels becomes the channels of one, ordered by channel,
// row and column.
//
// Config: Input, Output, channels, block_height, block_width. `p.channels` counts the padded
// result's.
#include "cuda/codegen/common.cuh"

extern "C" __global__ void __launch_bounds__(256) repack(const __grid_constant__ ImageParams p) {
  constexpr int block_area = Config::block_height * Config::block_width;
  constexpr int runs = ceil_div(Config::channels * block_area, 8);
  const u32 thread = block_number(p.is_reversed) * blockDim.x + threadIdx.x;
  const Pixel pixel = Pixel::of_row(thread / runs, p.y.output, p.x.output);
  const auto* image = static_cast<const Config::Input*>(p.input) + pixel.image * p.input_strides[0];
  wait_for_previous_step();
  if (thread >= p.threads) return;

  float values[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const u32 packed = thread % runs * 8 + i;
    const int channel = packed / block_area;
    const int y =
        pixel.y * Config::block_height + packed % block_area / Config::block_width - p.y.pad_before;
    const int x = pixel.x * Config::block_width + packed % Config::block_width - p.x.pad_before;
    const bool is_there =
        channel < Config::channels && is_within(y, p.y.input) && is_within(x, p.x.input);
    const i64 offset =
        y * p.input_strides[1] + x * p.input_strides[2] + channel * p.input_strides[3];
    values[i] = is_there ? widen(image[offset]) : 0.0f;
  }
  store(static_cast<Config::Output*>(p.output) + i64(thread) * 8, values);
}
