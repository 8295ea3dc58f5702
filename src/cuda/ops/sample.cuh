// Sampling. A thread makes `width` channels of one pixel.
//
// Config: Input, Output, width, reports_places and rule().
#include "cuda/ops/sample_params.cuh"

struct Sink {
  static constexpr int width = Config::width;

  INLINE void start(i64 image, float value) {
    first += image * image_elements;
#pragma unroll
    for (int i = 0; i < width; ++i) results[i] = value;
  }

  INLINE void add(ingot::formulas::Tap<float> tap) {
    const auto values = load<width>(first + tap.index * channels);
#pragma unroll
    for (int i = 0; i < width; ++i) {
      const float term = values[i] * tap.weight;
      if (!Config::rule().takes_largest) {
        results[i] += term;
      } else if (term > results[i] || term != term || (Config::reports_places && is_first)) {
        results[i] = term;
        places[i] = tap.index;
      }
    }
    is_first = false;
  }

  const Config::Input* first;
  i64 channels;
  i64 image_elements;
  float results[width] = {};
  int places[width] = {};
  bool is_first = true;
};

extern "C" __global__ void __launch_bounds__(256) sample(const __grid_constant__ SampleParams p) {
  constexpr int width = Config::width;
  const ingot::formulas::SamplingRule rule = Config::rule();
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  const u32 vectors = p.channels / width;
  const u32 pixels = p.args.output_pixels;
  const i64 channel = i64(thread % vectors) * width;
  const u32 item = thread / vectors / pixels;
  wait_for_previous_step();
  if (thread >= p.threads) return;

  Sink sink{static_cast<const Config::Input*>(p.input) + channel, p.channels,
            p.input_pixels * p.channels};
  const ingot::formulas::PixelSampler<float> sampler(rule, p.args, item, thread / vectors % pixels);
  if (!sampler.sample(sink)) p.fault.raise(sampler.image_of_region(), p.args.images);
  store(static_cast<Config::Output*>(p.output) + i64(thread) * width, sink.results);
#pragma unroll
  for (int i = 0; Config::reports_places && i < width; ++i) {
    p.places[i64(thread) * width + i] = (item * p.channels + channel + i) * p.input_pixels +
                                        reported_pixel(rule, p.args, sink.places[i]);
  }
}
