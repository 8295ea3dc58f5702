#include "data/picture_input.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/tensors.h"
#include "core/text.h"

namespace ingot {
namespace {

using Pixel = std::array<float, Picture::channels>;

struct Layout {
  Ints shape;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  bool has_channels_last = false;
};

Layout layout_of(const TensorInfo& input, const Picture& picture) {
  const size_t rank = input.shape.size();
  const auto holds_channels = [&](size_t axis) {
    return input.shape[axis] == 1 || input.shape[axis] == 3 || input.shape[axis] == 4;
  };
  const auto refuse = [&] {
    fail("it is a picture, but input {} has the shape {}, with no axis for 1, 3 or 4 channels",
         in_quotes(input.name), input.shape);
  };
  if (rank != 3 && rank != 4) refuse();
  Layout layout{input.shape};
  const size_t first = rank - 3;
  layout.has_channels_last = !holds_channels(first) && holds_channels(rank - 1);
  const size_t channel_axis = layout.has_channels_last ? rank - 1 : first;
  const size_t row_axis = layout.has_channels_last ? first : first + 1;
  if (!holds_channels(channel_axis) && input.shape[channel_axis] >= 0) refuse();

  const auto settle = [&](size_t axis, int64_t wish) {
    int64_t& size = layout.shape[axis];
    if (size >= 0) return size;
    size = input.min_shape.empty() ? wish : std::max(wish, input.min_shape[axis]);
    if (!input.max_shape.empty() && input.max_shape[axis] >= 0) {
      size = std::min(size, input.max_shape[axis]);
    }
    return size;
  };
  if (rank == 4) layout.shape[0] = 1;
  // An open first axis of three is a batch of grey pictures.
  layout.channels = settle(channel_axis, rank == 4 ? 3 : 1);
  layout.height = settle(row_axis, picture.height());
  layout.width = settle(row_axis + 1, picture.width());
  if (layout.channels > Picture::channels || product(layout.shape) == 0) refuse();
  return layout;
}

struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// Bilinear weights that map the central `span` of `size` pixels to `count`. They widen when
/// shrinking, as Pillow's do, so that no pixel is skipped.
std::vector<Taps> taps_for(int64_t size, double span, int64_t count) {
  const double step = span / static_cast<double>(count);
  const double reach = std::max(step, 1.0);
  std::vector<Taps> all(count);
  double centre = (static_cast<double>(size) - span + step) / 2;
  for (Taps& taps : all) {
    taps.first = std::max<int64_t>(std::llround(centre - reach), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + reach), size);
    float sum = 0;
    for (int64_t at = taps.first; at < end; ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre);
      sum += taps.weights.emplace_back(std::max(1 - distance / reach, 0.0));
    }
    for (float& weight : taps.weights) weight /= sum;
    centre += step;
  }
  return all;
}

template <class PixelAt>
Pixel blend(const Taps& taps, const PixelAt& pixel_at) {
  Pixel sum{};
  int64_t at = taps.first;
  for (const float weight : taps.weights) {
    const auto& pixel = pixel_at(at++);
    for (size_t channel = 0; channel < sum.size(); ++channel) {
      sum[channel] += weight * static_cast<float>(pixel[channel]);
    }
  }
  return sum;
}

std::vector<Pixel> resized(const Picture& picture, const Layout& layout,
                           std::optional<double> crop) {
  auto height = static_cast<double>(picture.height());
  auto width = static_cast<double>(picture.width());
  if (crop) {
    const double aspect = static_cast<double>(layout.width) / static_cast<double>(layout.height);
    height = *crop * std::min(height, width / aspect);
    width = height * aspect;
  }
  const std::vector<Taps> columns = taps_for(picture.width(), width, layout.width);
  std::vector<Pixel> line(picture.width());
  std::vector<Pixel> result;
  for (const Taps& rows : taps_for(picture.height(), height, layout.height)) {
    for (int64_t column = 0; column < picture.width(); ++column) {
      line[column] = blend(rows, [&](int64_t row) { return picture.pixel(row, column); });
    }
    for (const Taps& taps : columns) {
      result.push_back(blend(taps, [&](int64_t column) { return line[column]; }));
    }
  }
  return result;
}

std::vector<Pixel> letterboxed(const Picture& picture, const Layout& layout) {
  Layout inner = layout;
  if (layout.width * picture.height() < layout.height * picture.width()) {
    inner.height = std::max<int64_t>(picture.height() * layout.width / picture.width(), 1);
  } else {
    inner.width = std::max<int64_t>(picture.width() * layout.height / picture.height(), 1);
  }
  const std::vector<Pixel> content = resized(picture, inner, std::nullopt);
  constexpr auto grey = static_cast<float>(Picture::white / 2);
  std::vector<Pixel> result(layout.height * layout.width, Pixel{grey, grey, grey, 2 * grey});
  const int64_t top = (layout.height - inner.height) / 2;
  const int64_t left = (layout.width - inner.width) / 2;
  for (int64_t row = 0; row < inner.height; ++row) {
    std::copy_n(content.begin() + row * inner.width, inner.width,
                result.begin() + (top + row) * layout.width + left);
  }
  return result;
}

double intensity(const Pixel& pixel, int64_t channel, int64_t channels, bool is_bgr) {
  if (channels == 1) return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];  // BT.601
  return pixel[is_bgr && channel < 3 ? 2 - channel : channel];
}

void check(const ImageOptions& options, int64_t channels) {
  for (const auto* numbers : {&options.mean, &options.deviation}) {
    const char* name = numbers == &options.mean ? "mean" : "deviation";
    if (numbers->size() != 1 && std::ssize(*numbers) != channels) {
      fail("the {} has {} numbers, but the input has {} channels", name, numbers->size(), channels);
    }
    for (const double number : *numbers) {
      if (!std::isfinite(number)) fail("the {} is not a finite number", name);
    }
  }
  if (std::ranges::count(options.deviation, 0.0) > 0) fail("the deviation must not be 0");
  if (options.crop && !(*options.crop > 0 && *options.crop <= 1)) {
    fail("the crop is {}, but must be above 0 and at most 1", *options.crop);
  }
  if (options.crop && options.letterbox) fail("a picture cannot be both cropped and letterboxed");
  if (options.white && !(std::isfinite(*options.white) && *options.white > 0)) {
    fail("white is {}, but must be a positive number", *options.white);
  }
}

}  // namespace

Tensor picture_as_input(const Picture& picture, const TensorInfo& input,
                        const ImageOptions& options) {
  const Layout layout = layout_of(input, picture);
  check(options, layout.channels);
  const bool is_real = is_floating(input.type);
  const double scale = options.white.value_or(is_real ? 1 : 255) / Picture::white;
  Tensor result(input.type, layout.shape);
  const std::vector<Pixel> pixels =
      options.letterbox ? letterboxed(picture, layout) : resized(picture, layout, options.crop);
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    const double mean = options.mean[channel % options.mean.size()];
    const double deviation = options.deviation[channel % options.deviation.size()];
    for (int64_t at = 0; at < std::ssize(pixels); ++at) {
      const double level = scale * intensity(pixels[at], channel, layout.channels, options.is_bgr);
      const double value = (level - mean) / deviation;
      const int64_t index = layout.has_channels_last ? at * layout.channels + channel
                                                     : channel * std::ssize(pixels) + at;
      set_real(result, index, is_real ? value : std::round(value));
      if (!is_real && real_at(result, index) != std::round(value)) {
        fail("a pixel comes to {}, which {} cannot hold", std::round(value), input.type);
      }
    }
  }
  return result;
}

}  // namespace ingot
