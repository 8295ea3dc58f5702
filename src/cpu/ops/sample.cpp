// Sampling: each pixel's taps are listed once, and then applied to whole vectors of channels.
#include <algorithm>
#include <cmath>

#include "cpu/device/queue.h"
#include "cpu/tactics.h"
#include "plan/steps/sample.h"

namespace ingot::cpu {
namespace {

using Tap = formulas::Tap<float>;

struct Images {
  const float* data;
  int64_t pixels;
  int64_t channels;

  const float* at(int64_t image) const { return data + image * pixels * channels; }
};

class BlendingSink {
 public:
  BlendingSink(const Kernels& kernels, const Images& images, bool takes_largest)
      : kernels_(kernels),
        images_(images),
        job_{.channels = images.channels, .taps = taps_, .takes_largest = takes_largest} {}

  void aim_at(float* output) { job_.output = output; }
  void start(int64_t image, float value) {
    job_.input = images_.at(image);
    job_.start = value;
    job_.resumes = false;
  }
  void add(Tap tap) {
    if (job_.tap_count == std::ssize(taps_)) flush();
    taps_[job_.tap_count++] = {tap.index, tap.weight};
  }
  void flush() {
    kernels_.blend(job_);
    job_.tap_count = 0;
    job_.resumes = true;
  }

 private:
  const Kernels& kernels_;
  Images images_;
  BlendTap taps_[64];
  BlendJob job_;
};

/// For one channel, as in a correlation volume.
struct SummingSink {
  void start(int64_t number, float value) {
    image = images.at(number);
    sum = value;
  }
  void add(Tap tap) { sum += image[tap.index] * tap.weight; }

  Images images;
  const float* image = nullptr;
  float sum = 0;
};

/// Finds each channel's largest tap, and its pixel.
struct SearchingSink {
  void start(int64_t number, float value) {
    image = images.at(number);
    std::fill_n(peaks, images.channels, value);
    std::fill_n(places, images.channels, 0);
  }
  void add(Tap tap) {
    const float* values = image + tap.index * images.channels;
    for (int64_t channel = 0; channel < images.channels; ++channel) {
      const float value = values[channel];
      const bool wins = is_first || value > peaks[channel] || std::isnan(value);
      peaks[channel] = wins ? value : peaks[channel];
      places[channel] = wins ? tap.index : places[channel];
    }
    is_first = false;
  }

  Images images;
  float* peaks;
  int64_t* places;
  const float* image = nullptr;
  bool is_first = true;
};

class SampleRun {
 public:
  using Fixed = StepContext;

  SampleRun(const Fixed& fixed, const SymbolValues& /*symbols*/)
      : fixed_(fixed), rule_(fixed.step.as<SampleDesc>()->sampling->rule) {}

  void bind(const Binding& binding) {
    const Shape& shape = fixed_.step.inputs[0].shape;
    context_ = sampling_args(fixed_.step, binding);
    images_ = {static_cast<const float*>(binding.inputs[0]), binding(shape[1]), binding(shape[2])};
    items_ = binding(fixed_.step.outputs[0].shape[0]);
    output_ = static_cast<float*>(binding.outputs[0]);
    if (binding.outputs.size() > 1) places_ = static_cast<int64_t*>(binding.outputs[1]);
    queue_ = &dynamic_cast<ImmediateQueue&>(binding.queue);
    step_number_ = binding.step_number;
  }

  void operator()() const {
    constexpr int64_t listing_cost = 128;
    for_each_range(fixed_.pool, items_ * context_.output_pixels,
                   listing_cost + 4 * images_.channels, [&](Range pixels, int /*worker*/) {
                     return places_ != nullptr ? search(pixels) : blend(pixels);
                   });
  }

  WorkspaceLayout workspace;

 private:
  formulas::PixelSampler<float> sampler_of(int64_t pixel) const {
    return {rule_, context_, pixel / context_.output_pixels,
            static_cast<int>(pixel % context_.output_pixels)};
  }

  void blend_one_channel(Range pixels) const {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      SummingSink sink{images_};
      if (const auto sampler = sampler_of(pixel); !sampler.sample(sink)) {
        return queue_->report_bad_index(step_number_, {sampler.image_of_region(), context_.images});
      }
      output_[pixel] = sink.sum;
    }
  }

  void blend(Range pixels) const {
    if (images_.channels == 1 && !rule_.takes_largest) return blend_one_channel(pixels);
    BlendingSink sink(fixed_.kernels, images_, rule_.takes_largest);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      sink.aim_at(output_ + pixel * images_.channels);
      if (const auto sampler = sampler_of(pixel); !sampler.sample(sink)) {
        return queue_->report_bad_index(step_number_, {sampler.image_of_region(), context_.images});
      }
      sink.flush();
    }
  }

  void search(Range pixels) const {
    const int64_t channels = images_.channels;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      SearchingSink sink{images_, output_ + pixel * channels, places_ + pixel * channels};
      sampler_of(pixel).sample(sink);
      const int64_t first_plane = pixel / context_.output_pixels * channels;
      for (int64_t channel = 0; channel < channels; ++channel) {
        int64_t& place = sink.places[channel];
        place = (first_plane + channel) * images_.pixels +
                formulas::reported_pixel(rule_, context_, static_cast<int>(place));
      }
    }
  }

  const Fixed& fixed_;
  formulas::SamplingRule rule_;
  formulas::SamplingArgs context_{};
  Images images_{};
  int64_t items_ = 0;
  float* output_ = nullptr;
  int64_t* places_ = nullptr;
  ImmediateQueue* queue_ = nullptr;
  int step_number_ = 0;
};

const Registered<TacticFamily> sample_tactics{
    kernel_for<SampleDesc>(make_kernel<KernelOf<SampleRun>>)};

}  // namespace
}  // namespace ingot::cpu
