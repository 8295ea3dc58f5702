// Which inputs each position along a resized axis is made of.
#pragma once

#include "ops/formulas/basics.h"

namespace ingot::formulas {

/// Resize's attributes. The enumerators are in the order in which `Resize` lists their names.
struct ResizeRule {
  enum class Coordinates {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    crop,
    pixel_centres,
  };
  enum class Rounding { half_down, half_up, down, up };
  enum class Aspect { stretch, not_larger, not_smaller };

  Interpolation mode;
  Coordinates coordinates;
  Rounding rounding;
  Aspect aspect;
  bool antialiases;
  bool excludes_outside;
  float cubic_a;
  float fill;
};

struct Ratio {
  int64_t numerator;
  int64_t denominator;
};

constexpr float least_scale = 0x1p-30F;
constexpr float most_scale = 0x1p30F;

/// The plain fraction that a scale was rounded from: 7/10 for 0.7, which as a float is a bit less.
INGOT_FORMULA Ratio simplest_ratio(float scale) {
  Ratio before{0, 1};
  Ratio ratio{1, 0};
  scale = clamped(scale, least_scale, most_scale);
  // The convergents of the continued fraction.
  for (double rest = scale;;) {
    const auto whole = static_cast<int64_t>(rest);
    const Ratio next{whole * ratio.numerator + before.numerator,
                     whole * ratio.denominator + before.denominator};
    if (float(double(next.numerator) / double(next.denominator)) == scale) return next;
    before = ratio;
    ratio = next;
    rest = 1 / (rest - double(whole));
  }
}

constexpr int most_resized_axes = 8;

/// One run's request, with an entry for each axis that the node lists.
struct ResizeLists {
  int count;
  int64_t inputs[most_resized_axes];
  int64_t outputs[most_resized_axes];
  /// Each is null unless it bears on the result.
  const float* roi;
  const float* scales;
  const int64_t* sizes;

  INGOT_FORMULA Ratio scale(ResizeRule::Aspect aspect, int entry) const {
    if (scales != nullptr) return simplest_ratio(scales[entry]);
    if (sizes == nullptr) return {outputs[entry], inputs[entry]};
    Ratio chosen{sizes[0], inputs[0]};
    for (int i = 1; i < count; ++i) {
      const bool is_less = sizes[i] * chosen.denominator < chosen.numerator * inputs[i];
      if (is_less == (aspect == ResizeRule::Aspect::not_larger)) chosen = {sizes[i], inputs[i]};
    }
    return chosen;
  }
};

/// The first tap's index at a position that lies outside the input, and takes the rule's `fill`.
constexpr int outside_input = -1;

/// The taps that each position gets. It follows from the sizes alone, so some may have no weight.
INGOT_FORMULA int64_t resize_tap_count(const ResizeRule& rule, int64_t input, int64_t output) {
  if (rule.mode == Interpolation::nearest) return 1;
  const double radius = rule.mode == Interpolation::linear ? 1 : 2;
  const double stretch = rule.antialiases ? double(input) / (double(output) - 0.5) : 1;
  return 2 * static_cast<int64_t>(ceil(radius * greater(stretch, 1.0)));
}

class ResizedAxis {
 public:
  INGOT_FORMULA ResizedAxis(const ResizeRule& rule, const ResizeLists& lists, int entry)
      : rule_(rule),
        input_(double(lists.inputs[entry])),
        output_(double(lists.outputs[entry])),
        taps_(resize_tap_count(rule, lists.inputs[entry], lists.outputs[entry])) {
    const Ratio scale = lists.scale(rule.aspect, entry);
    up_ = double(scale.numerator);
    down_ = double(scale.denominator);
    if (lists.roi == nullptr) return;
    start_ = lists.roi[entry];
    end_ = lists.roi[lists.count + entry];
  }

  /// Writes `resize_tap_count` taps.
  template <class AnyTap>
  INGOT_FORMULA void write_taps(int64_t position, AnyTap* taps) const {
    using Real = decltype(taps->weight);
    const double x = source_of(double(position));
    if (rule_.coordinates == Coordinates::crop && !(x >= 0 && x <= input_ - 1)) {
      for (int64_t i = 0; i < taps_; ++i) taps[i] = {0, 0};
      taps[0].index = outside_input;
    } else if (rule_.mode == Interpolation::nearest) {
      taps[0] = {index_of(nearest_to(x)), 1};
    } else {
      const int64_t taps_before = taps_ / 2 - 1;
      const double first = floor(x) - double(taps_before);
      double total = 0;
      for (int64_t i = 0; i < taps_; ++i) total += weight_of(first + double(i), x);
      for (int64_t i = 0; i < taps_; ++i) {
        const double weight = total != 0 ? weight_of(first + double(i), x) / total : 0;
        taps[i] = {index_of(first + double(i)), Real(weight)};
      }
    }
  }

 private:
  using Coordinates = ResizeRule::Coordinates;

  /// Each form divides once, and last, so that whole and half positions come out exactly.
  INGOT_FORMULA double source_of(double at) const {
    if (rule_.coordinates == Coordinates::crop) {
      if (output_ == 1) return (start_ + end_) * (input_ - 1) / 2;
      return (start_ * (output_ - 1) + (end_ - start_) * at) * (input_ - 1) / (output_ - 1);
    }
    if (up_ == down_) return at;
    switch (rule_.coordinates) {
      case Coordinates::align_corners: return output_ == 1 ? 0 : at * (input_ - 1) / (output_ - 1);
      case Coordinates::asymmetric: return at * down_ / up_;
      case Coordinates::pixel_centres: return (at + 0.5) * down_ / up_;
      case Coordinates::half_pixel_symmetric:
        return ((2 * at + 1 - output_) * down_ + (input_ - 1) * up_) / (2 * up_);
      default:
        if (rule_.coordinates == Coordinates::pytorch_half_pixel && output_ == 1) return 0;
        return ((2 * at + 1) * down_ - up_) / (2 * up_);
    }
  }

  INGOT_FORMULA double nearest_to(double x) const {
    switch (rule_.rounding) {
      case ResizeRule::Rounding::half_down: return ceil(x - 0.5);
      case ResizeRule::Rounding::half_up: return floor(x + 0.5);
      case ResizeRule::Rounding::down: return floor(x);
      default: return ceil(x);
    }
  }

  INGOT_FORMULA double weight_of(double sample, double x) const {
    if (rule_.excludes_outside && (sample < 0 || sample >= input_)) return 0;
    const double shrink = rule_.antialiases ? lesser(up_ / down_, 1.0) : 1;
    return filter_weight<double>(rule_.mode, (sample - x) * shrink, rule_.cubic_a);
  }

  INGOT_FORMULA int index_of(double sample) const { return int(clamped(sample, 0.0, input_ - 1)); }

  ResizeRule rule_;
  double input_;
  double output_;
  int64_t taps_;
  /// The scale is `up_` / `down_`.
  double up_;
  double down_;
  double start_ = 0;
  double end_ = 1;
};

}  // namespace ingot::formulas
