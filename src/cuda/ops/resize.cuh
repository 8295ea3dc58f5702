// Resize. A thread makes `width` channels of one pixel.
//
// Config: Input, Output, width, and taps_y and taps_x, which are 0 where the run decides them.
#include "cuda/ops/resize_params.cuh"

extern "C" __global__ void __launch_bounds__(256) resize(const __grid_constant__ ResizeParams p) {
  constexpr int width = Config::width;
  const int taps_y = Config::taps_y > 0 ? Config::taps_y : p.y.tap_count;
  const int taps_x = Config::taps_x > 0 ? Config::taps_x : p.x.tap_count;
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  const u32 vectors = p.channels / width;
  const i64 channel = i64(thread % vectors) * width;
  const Pixel pixel = Pixel::of_row(thread / vectors, p.y.output, p.x.output);
  const auto* image = static_cast<const Config::Input*>(p.input) +
                      i64(pixel.image) * p.y.input * p.x.input * p.input_pixel_stride + channel;
  const auto* rows = p.y.taps + i64(pixel.y) * taps_y;
  const auto* columns = p.x.taps + i64(pixel.x) * taps_x;
  wait_for_previous_step();
  if (thread >= p.threads) return;

  const bool is_outside = rows[0].index == ingot::formulas::outside_input ||
                          columns[0].index == ingot::formulas::outside_input;
  float results[width];
#pragma unroll
  for (int i = 0; i < width; ++i) results[i] = is_outside ? p.rule.fill : -0.0f;
  if (!is_outside) {
    for (int y = 0; y < taps_y; ++y) {
      for (int x = 0; x < taps_x; ++x) {
        const i64 source = i64(rows[y].index) * p.x.input + columns[x].index;
        const auto values = load<width>(image + source * p.input_pixel_stride);
        const float weight = rows[y].weight * columns[x].weight;
#pragma unroll
        for (int i = 0; i < width; ++i) results[i] += weight * values[i];
      }
    }
  }
  store(static_cast<Config::Output*>(p.output) + thread / vectors * p.pixel_stride + channel,
        results);
}
