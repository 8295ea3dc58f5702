// Operators that make each output pixel from some pixels of one image, alike for all channels. Each
// lists taps along every axis, and a pixel's taps are all their combinations.
#pragma once

#include "ops/formulas/basics.h"

namespace ingot::formulas {

constexpr int most_sampled_axes = 5;

struct SamplingRule {
  enum class Kind { grid, roi_align, roi_pool, window, fold };
  enum class Padding { zeros, border, reflection };

  Kind kind;
  int rank;
  /// Whether a pixel is the largest of its weighted taps, and not their sum.
  bool takes_largest;
  /// For `grid`.
  Interpolation mode;
  Padding padding;
  /// For `grid` and `roi_align`: whether coordinates count from pixels' centres, not their edges.
  bool aligns_corners;
  /// For `window`.
  bool counts_padding;
  bool counts_columns_first;
  /// For `roi_align`: along each axis of a bin, or 0 for about one to an input pixel.
  int samples;
  /// Of a region's coordinates.
  float scale;
};

struct SampledAxis {
  int input;
  int output;
  /// For `window` and `fold`.
  int kernel;
  int stride;
  int dilation;
  int pad_before;
  int pad_after;
};

/// One run's sizes, and the node's further inputs.
struct SamplingArgs {
  int64_t images;
  int64_t output_pixels;
  SampledAxis axes[most_sampled_axes];
  const void* reals;
  const int64_t* integers;
};

/// An axis's tap that adds nothing.
constexpr int no_pixel = -1;

template <class Real>
class GridTaps {
 public:
  GridTaps() = default;
  INGOT_FORMULA GridTaps(const SamplingRule& rule, int size, int step, Real coordinate) {
    const Real last = Real(size - 1);
    Real x = rule.aligns_corners ? (coordinate + 1) / 2 * last : ((coordinate + 1) * size - 1) / 2;
    // Keeps infinities and NaN away from the arithmetic on positions.
    x = clamped<Real>(x, -0x1p30, 0x1p30);
    if (rule.mode == Interpolation::nearest) {
      count = 1;
      taps_[0] = {index_of(rule, size, step, rint(x)), 1};
      return;
    }
    count = rule.mode == Interpolation::linear ? 2 : 4;
    const Real whole = floor(x);
    for (int i = 0; i < count; ++i) {
      const Real shift = Real(count == 2 ? i : i - 1);
      taps_[i] = {index_of(rule, size, step, whole + shift),
                  filter_weight<Real>(rule.mode, x - whole - shift, -0.75)};
    }
  }

  INGOT_FORMULA Tap<Real> operator[](int i) const { return taps_[i]; }

  int count;

 private:
  static INGOT_FORMULA int index_of(const SamplingRule& rule, int size, int step, Real position) {
    const int at = int(position);
    if (at >= 0 && at < size) return at * step;
    if (rule.padding == SamplingRule::Padding::zeros) return no_pixel;
    if (rule.padding == SamplingRule::Padding::border || size == 1) {
      return at < 0 ? 0 : (size - 1) * step;
    }
    const int64_t edge = rule.aligns_corners ? 0 : 1;
    const int64_t period = 2 * (size - 1 + edge);
    const int64_t folded = (at % period + period) % period;
    return int(folded < size ? folded : period - edge - folded) * step;
  }

  Tap<Real> taps_[4];
};

/// The two neighbours of each of a bin's samples that lie on the image.
template <class Real>
class RoiAlignTaps {
 public:
  RoiAlignTaps() = default;
  INGOT_FORMULA RoiAlignTaps(const SamplingRule& rule, const SampledAxis& axis, int step, int bin,
                             Real low, Real high)
      : size_(axis.input), step_(step) {
    const Real shift = rule.aligns_corners ? 0 : 0.5;
    const Real start = low * rule.scale - shift;
    Real length = high * rule.scale - shift - start;
    if (rule.aligns_corners) length = greater<Real>(length, 1);
    const Real width = length / Real(axis.output);
    const Real samples = rule.samples > 0 ? Real(rule.samples) : ceil(width);
    origin_ = start + Real(bin) * width;
    spacing_ = width / samples;
    share_ = rule.takes_largest ? 1 : 1 / samples;
    // However large the box, only the samples near the image are visited.
    const bool is_adaptive = rule.samples == 0;
    first_ = is_adaptive ? greater<Real>(floor((-2 - origin_) / spacing_), 0) : 0;
    const Real most = is_adaptive ? 2 * Real(size_) + 8 : samples;
    count = 2 * int(clamped<Real>(samples - first_, 0, lesser<Real>(most, 0x1p29)));
    leaves_image = count == 0 || !is_near(place_of(0)) || !is_near(place_of(samples - 1));
  }

  INGOT_FORMULA Tap<Real> operator[](int i) const {
    const int sample = i / 2;
    const Real place = place_of(first_ + Real(sample));
    if (!is_near(place)) return {no_pixel, 0};
    const Real x = clamped<Real>(place, 0, Real(size_ - 1));
    const int below = lesser(int(x), size_ - 1);
    const Real fraction = x - Real(below);
    if (i % 2 == 0) return {below * step_, (1 - fraction) * share_};
    return {lesser(below + 1, size_ - 1) * step_, fraction * share_};
  }

  int count;
  bool leaves_image;

 private:
  INGOT_FORMULA Real place_of(Real sample) const {
    return origin_ + (sample + Real(0.5)) * spacing_;
  }
  INGOT_FORMULA bool is_near(Real place) const { return place >= -1 && place <= Real(size_); }

  int size_;
  int step_;
  Real origin_;
  Real spacing_;
  Real share_;
  Real first_;
};

/// Evenly spaced taps of one weight.
template <class Real>
struct TapRun {
  int count;
  int first;
  int step;
  Real weight;

  INGOT_FORMULA Tap<Real> operator[](int i) const { return {first + i * step, weight}; }

  static INGOT_FORMULA TapRun of_window(const SamplingRule& rule, const SampledAxis& axis, int step,
                                        int at) {
    const int origin = at * axis.stride - axis.pad_before;
    const auto taps_below = [&](int limit) {
      return clamped((limit - origin + axis.dilation - 1) / axis.dilation, 0, axis.kernel);
    };
    const int skipped = taps_below(0);
    const int count = taps_below(axis.input) - skipped;
    if (count == 0) return {};
    const int divisor = rule.counts_padding ? taps_below(axis.input + axis.pad_after) : count;
    return {count, (origin + skipped * axis.dilation) * step, count > 1 ? axis.dilation * step : 0,
            rule.takes_largest ? 1 : 1 / Real(divisor)};
  }

  static INGOT_FORMULA TapRun of_bin(const SamplingRule& rule, const SampledAxis& axis, int step,
                                     int bin, Real low, Real high) {
    const Real start = round(low * rule.scale);
    const Real width = greater<Real>(round(high * rule.scale) - start + 1, 1) / Real(axis.output);
    const auto inside = [&](Real x) {
      return lesser(int(clamped<Real>(start + x, 0, 0x1p30)), axis.input);
    };
    const int begin = inside(floor(Real(bin) * width));
    return {greater(inside(ceil(Real(bin + 1) * width)) - begin, 0), begin * step, step, 1};
  }
};

/// The blocks that cover a position. The input's pixels are [taps of a block, blocks].
template <class Real>
struct FoldTaps {
  /// The size of a block.
  int count;
  int blocks;
  int tap_step;
  int block_step;
  int padded_position;
  int stride;
  int dilation;

  INGOT_FORMULA Tap<Real> operator[](int i) const {
    const int start = padded_position - i * dilation;
    if (start < 0 || start % stride != 0 || start / stride >= blocks) return {no_pixel, 0};
    return {i * tap_step + start / stride * block_step, 1};
  }
};

template <int Axis = 0, class Taps, class Real, class Sink>
INGOT_FORMULA void combine_taps(const Taps* axes, int rank, Tap<Real> so_far, Sink& sink) {
  if constexpr (Axis < most_sampled_axes) {
    for (int i = 0; i < axes[Axis].count; ++i) {
      const Tap<Real> tap = axes[Axis][i];
      if (tap.index == no_pixel) continue;
      const Tap<Real> joint{so_far.index + tap.index, so_far.weight * tap.weight};
      if (Axis + 1 == rank) {
        sink.add(joint);
      } else {
        combine_taps<Axis + 1>(axes, rank, joint, sink);
      }
    }
  }
}

/// Lists the taps of one pixel of one item of the output: an image, or a region.
template <class Real>
class PixelSampler {
 public:
  INGOT_FORMULA PixelSampler(const SamplingRule& rule, const SamplingArgs& args, int64_t item,
                             int pixel)
      : rule_(rule), site_(args), item_(item), pixel_(pixel) {}

  /// Calls `sink.start(image, value)`, then `sink.add(tap)` for each tap. Does neither, and returns
  /// false, if a region names an image that does not exist.
  template <class Sink>
  INGOT_FORMULA bool sample(Sink& sink) const {
    switch (rule_.kind) {
      case SamplingRule::Kind::grid: sample_grid(sink); return true;
      case SamplingRule::Kind::window: sample_window(sink); return true;
      case SamplingRule::Kind::fold: sample_blocks(sink); return true;
      case SamplingRule::Kind::roi_align: return sample_aligned_bin(sink);
      default: return sample_bin(sink);
    }
  }

  /// The image that a region names, for an error. A number too large to say gives the largest.
  INGOT_FORMULA int64_t image_of_region() const {
    if (rule_.kind == SamplingRule::Kind::roi_align) return site_.integers[item_];
    constexpr int64_t largest = int64_t{1} << 62;
    const Real image = reals()[5 * item_];
    if (!(image > -Real(largest) && image < Real(largest))) return largest;
    const auto whole = int64_t(image);
    return whole == 0 && image < 0 ? -1 : whole;
  }

 private:
  INGOT_FORMULA const Real* reals() const { return static_cast<const Real*>(site_.reals); }

  /// Calls `visit(axis, input step, output position)`, from the last axis to the first.
  template <class Visit>
  INGOT_FORMULA void for_each_axis(const Visit& visit) const {
    int step = 1;
    int rest = pixel_;
    for (int axis = rule_.rank - 1; axis >= 0; --axis) {
      visit(axis, step, axis == 0 ? rest : rest % site_.axes[axis].output);
      if (axis == 0) break;
      step *= site_.axes[axis].input;
      rest /= site_.axes[axis].output;
    }
  }

  template <class Taps, class Sink>
  INGOT_FORMULA void emit(int64_t image, Real start, const Taps* taps, Sink& sink) const {
    sink.start(image, start);
    combine_taps(taps, rule_.rank, Tap<Real>{0, 1}, sink);
  }

  template <class Sink>
  INGOT_FORMULA void sample_grid(Sink& sink) const {
    const Real* point = reals() + (item_ * site_.output_pixels + pixel_) * rule_.rank;
    GridTaps<Real> taps[most_sampled_axes];
    for_each_axis([&](int axis, int step, int /*at*/) {
      taps[axis] = {rule_, site_.axes[axis].input, step, point[rule_.rank - 1 - axis]};
    });
    emit(item_, 0, taps, sink);
  }

  template <class Sink>
  INGOT_FORMULA void sample_window(Sink& sink) const {
    TapRun<Real> taps[most_sampled_axes];
    for_each_axis([&](int axis, int step, int at) {
      taps[axis] = TapRun<Real>::of_window(rule_, site_.axes[axis], step, at);
    });
    emit(item_, rule_.takes_largest ? lowest() : 0, taps, sink);
  }

  template <class Sink>
  INGOT_FORMULA void sample_blocks(Sink& sink) const {
    FoldTaps<Real> taps[most_sampled_axes];
    int step = 1;
    for_each_axis([&](int axis, int /*step*/, int at) {
      const SampledAxis& along = site_.axes[axis];
      const int size = int(site_.integers[axis]);
      const int padded = along.output + along.pad_before + along.pad_after;
      const int blocks = (padded - (size - 1) * along.dilation - 1) / along.stride + 1;
      taps[axis] = {size, blocks, 0, step, at + along.pad_before, along.stride, along.dilation};
      step *= blocks;
    });
    for (int axis = rule_.rank - 1; axis >= 0; --axis) {
      taps[axis].tap_step = step;
      step *= taps[axis].count;
    }
    emit(item_, 0, taps, sink);
  }

  template <class Sink>
  INGOT_FORMULA bool sample_aligned_bin(Sink& sink) const {
    const int64_t image = site_.integers[item_];
    if (image < 0 || image >= site_.images) return false;
    const Real* corners = reals() + 4 * item_;
    RoiAlignTaps<Real> taps[most_sampled_axes];
    bool counts_zero = !rule_.takes_largest;
    for_each_axis([&](int axis, int step, int at) {
      taps[axis] = {rule_, site_.axes[axis], step, at, corners[1 - axis], corners[3 - axis]};
      counts_zero = counts_zero || taps[axis].leaves_image;
    });
    emit(image, counts_zero ? 0 : lowest(), taps, sink);
    return true;
  }

  template <class Sink>
  INGOT_FORMULA bool sample_bin(Sink& sink) const {
    const Real* region = reals() + 5 * item_;
    if (!(region[0] >= 0 && region[0] < Real(site_.images))) return false;
    TapRun<Real> taps[most_sampled_axes];
    bool is_empty = false;
    for_each_axis([&](int axis, int step, int at) {
      taps[axis] = TapRun<Real>::of_bin(rule_, site_.axes[axis], step, at, region[2 - axis],
                                        region[4 - axis]);
      is_empty = is_empty || taps[axis].count == 0;
    });
    emit(int64_t(region[0]), is_empty ? 0 : lowest(), taps, sink);
    return true;
  }

  const SamplingRule& rule_;
  const SamplingArgs& site_;
  int64_t item_;
  int pixel_;
};

/// A pixel's number within its plane, as MaxPool reports it.
INGOT_FORMULA int reported_pixel(const SamplingRule& rule, const SamplingArgs& args, int pixel) {
  if (!rule.counts_columns_first) return pixel;
  int result = 0;
  for (int axis = rule.rank - 1; axis >= 0; --axis) {
    result = result * args.axes[axis].input + pixel % args.axes[axis].input;
    pixel /= args.axes[axis].input;
  }
  return result;
}

}  // namespace ingot::formulas
