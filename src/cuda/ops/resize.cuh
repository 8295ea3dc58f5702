// Resize. A thread makes `width` channels of one pixel, in each of `images` images.
//
// Config: Input, Output, width, images, and taps_y and taps_x, which are 0 where the run decides
// them.
#include "cuda/ops/resize_params.cuh"

extern "C" __global__ void __launch_bounds__(256) resize(const __grid_constant__ ResizeParams p) {
  constexpr int width = Config::width;
  const int taps_y = Config::taps_y > 0 ? Config::taps_y : p.y.tap_count;
  const int taps_x = Config::taps_x > 0 ? Config::taps_x : p.x.tap_count;
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  const u32 vectors = p.channels / width;
  const i64 channel = i64(thread % vectors) * width;
  const Pixel pixel = Pixel::of_row(thread / vectors, p.y.output, p.x.output);
  const auto* rows = p.y.taps + i64(pixel.y) * taps_y;
  const auto* columns = p.x.taps + i64(pixel.x) * taps_x;
  const int first_image = pixel.image * Config::images;
  const i64 input_image_stride = i64(p.y.input) * p.x.input * p.input_pixel_stride;
  wait_for_previous_step();
  if (thread >= p.threads) return;

  const bool is_outside = rows[0].index == ingot::formulas::outside_input ||
                          columns[0].index == ingot::formulas::outside_input;
  float results[Config::images][width];
#pragma unroll
  for (int i = 0; i < Config::images * width; ++i) {
    results[i / width][i % width] = is_outside ? p.rule.fill : -0.0f;
  }
  for (int y = 0; y < taps_y && !is_outside; ++y) {
    for (int x = 0; x < taps_x; ++x) {
      const i64 source = i64(rows[y].index) * p.x.input + columns[x].index;
      const auto* place = static_cast<const Config::Input*>(p.input) + channel +
                          first_image * input_image_stride + source * p.input_pixel_stride;
      const float weight = rows[y].weight * columns[x].weight;
#pragma unroll
      for (int image = 0; image < Config::images; ++image, place += input_image_stride) {
        const auto values =
            load_or_zero<width>(place, image == 0 || first_image + image < p.images);
#pragma unroll
        for (int i = 0; i < width; ++i) results[image][i] += weight * values[i];
      }
    }
  }
  const i64 image_pixels = i64(p.y.output) * p.x.output;
  const i64 first_pixel = first_image * image_pixels + pixel.y * p.x.output + pixel.x;
  auto* place = static_cast<Config::Output*>(p.output) + first_pixel * p.pixel_stride + channel;
#pragma unroll
  for (int image = 0; image < Config::images; ++image, place += image_pixels * p.pixel_stride) {
    if (image == 0 || first_image + image < p.images) store(place, results[image]);
  }
}
