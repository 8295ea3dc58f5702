// Max and average pooling. A thread makes `width` channels of one pixel.
//
// Config: Input, Output, width, kernel_y, kernel_x, is_max, counts_padding.
#include "cuda/codegen/scalar.cuh"

/// How many taps of a window from `start` fall on the input, or on it and its padding.
INLINE int counted_taps(const AxisParams& axis, int start) {
  int count = 0;
  for (int tap = 0; tap < axis.kernel; ++tap) {
    const int place = start + tap * axis.dilation;
    count +=
        Config::counts_padding ? place < axis.input + axis.pad_after : is_within(place, axis.input);
  }
  return count;
}

extern "C" __global__ void __launch_bounds__(256) pool(const __grid_constant__ ImageParams p) {
  constexpr int width = Config::width;
  constexpr bool is_small = Config::kernel_y * Config::kernel_x <= 25;
  const u32 thread = block_number(p.is_reversed) * blockDim.x + threadIdx.x;
  const u32 vectors = p.channels / width;
  const Pixel pixel = Pixel::of_row(thread / vectors, p.y.output, p.x.output);
  const int top = pixel.y * p.y.stride - p.y.pad_before;
  const int left = pixel.x * p.x.stride - p.x.pad_before;
  const auto* image = static_cast<const Config::Input*>(p.input) +
                      pixel.image * p.input_strides[0] + thread % vectors * width;
  using Number = Wide<Config::Input>;
  // Integers are 8-bit codes, and only their maximum is taken.
  const Number least =
      scalar::is_real<Number> ? Number(-infinity()) : Number(Number(-1) < 0 ? -128 : 0);
  const Number neutral = Config::is_max ? least : 0;
  Number results[width];
#pragma unroll
  for (int i = 0; i < width; ++i) results[i] = neutral;
  const auto outside = Packed<Config::Input, width>::from(results);
  const ConcurrentGroupMember member(p.follows_in_group);
  if (thread >= p.threads) return;

#pragma unroll(is_small ? Config::kernel_y : 1)
  for (int tap_y = 0; tap_y < Config::kernel_y; ++tap_y) {
#pragma unroll(is_small ? Config::kernel_x : 4)
    for (int tap_x = 0; tap_x < Config::kernel_x; ++tap_x) {
      const int y = top + tap_y * p.y.dilation;
      const int x = left + tap_x * p.x.dilation;
      auto values = outside;
      if (is_within(y, p.y.input) && is_within(x, p.x.input)) {
        values = load<width>(image + y * p.input_strides[1] + x * p.input_strides[2]);
      }
#pragma unroll
      for (int i = 0; i < width; ++i) {
        results[i] = Config::is_max ? scalar::max(results[i], values[i]) : results[i] + values[i];
      }
    }
  }
  if constexpr (!Config::is_max) {
    const float share = 1.0f / float(counted_taps(p.y, top) * counted_taps(p.x, left));
#pragma unroll
    for (int i = 0; i < width; ++i) results[i] *= share;
  }
  store(static_cast<Config::Output*>(p.output) + thread / vectors * p.output_pixel_stride +
            thread % vectors * width,
        results);
}
