#include "ops/nn/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ingot {
namespace {

using formulas::Interpolation;
using formulas::ResizeRule;
using Taps = std::vector<formulas::Tap<double>>;

/// Exporters give an empty list where they mean none.
bool is_given(const InputInfos& inputs, size_t list) {
  return inputs.has(list) && product(inputs[list].shape) != 0;
}

void require_length(Inference& inference, size_t list, const char* name, int64_t length) {
  const Shape& shape = inference.inputs[list].shape;
  inference.require_equal(product(shape), length,
                          text("{} must have {} entries, but has shape {{}}", name, length),
                          {shape});
}

Tensor resized_along(const Tensor& x, size_t axis, int64_t size, const Taps& taps,
                     const ResizeRule& rule) {
  Ints shape = x.shape();
  shape[axis] = size;
  Tensor y(x.type(), shape);
  const Lanes from(x.shape(), axis);
  const Lanes to(shape, axis);
  const int64_t count = std::ssize(taps) / size;
  const size_t bytes = element_bytes(x.type());
  for (int64_t lane = 0; lane < to.count(); ++lane) {
    for (int64_t position = 0; position < size; ++position) {
      const auto own = std::span(taps).subspan(position * count, count);
      const int64_t place = to.index(lane, position);
      if (own[0].index == formulas::outside_input) {
        set_real(y, place, rule.fill);
      } else if (rule.mode == Interpolation::nearest) {
        std::memcpy(y.data<char>() + place * bytes,
                    x.data<char>() + from.index(lane, own[0].index) * bytes, bytes);
      } else {
        double sum = 0;
        for (const auto& tap : own) sum += tap.weight * real_at(x, from.index(lane, tap.index));
        set_real(y, place, sum);
      }
    }
  }
  return y;
}

/// Rounds to the nearest number that an integer type has.
void round_into_range(Tensor& values, DataType type) {
  const int bits = 8 * static_cast<int>(element_bytes(type)) - (is_unsigned(type) ? 0 : 1);
  const double end = std::ldexp(1.0, bits);
  const double highest = std::floor(std::nextafter(end, 0.0));
  for (double& x : std::span(values.data<double>(), values.element_count())) {
    x = formulas::clamped(std::nearbyint(x), is_unsigned(type) ? 0 : -end, highest);
  }
}

}  // namespace

Resize::Resize(AttributeReader& attributes)
    : rule{.mode = static_cast<Interpolation>(
               attributes.take_choice("mode", {"nearest", "linear", "cubic"})),
           .coordinates = static_cast<ResizeRule::Coordinates>(attributes.take_choice(
               "coordinate_transformation_mode",
               {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
           .rounding = static_cast<ResizeRule::Rounding>(attributes.take_choice(
               "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
           .aspect = static_cast<ResizeRule::Aspect>(attributes.take_choice(
               "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
           .antialiases = attributes.take_flag("antialias", false),
           .excludes_outside = attributes.take_flag("exclude_outside", false),
           .cubic_a = attributes.take_float("cubic_coeff_a", -0.75F),
           .fill = attributes.take_float("extrapolation_value", 0)},
      axes_(attributes.take<Ints>("axes")) {}

Ints Resize::listed_axes(int64_t rank) const {
  Ints axes = axes_.value_or(first_integers(rank));
  axis_flags(axes, rank);
  if (axes.empty() || axes.size() > formulas::most_resized_axes) {
    fail("it lists {} axes, but must list 1 to {}", axes.size(), formulas::most_resized_axes);
  }
  for (int64_t& axis : axes) axis = static_cast<int64_t>(checked_axis(axis, rank));
  return axes;
}

bool Resize::reads(const InputInfos& inputs, size_t list) const {
  if (list == roi_input && rule.coordinates != ResizeRule::Coordinates::crop) return false;
  if (list == sizes_input && rule.aspect == ResizeRule::Aspect::stretch) return false;
  if (list == scales_input && is_given(inputs, sizes_input)) return false;
  return is_given(inputs, list);
}

bool Resize::keeps_positions(const InputInfos& inputs, int64_t entry) const {
  const auto holds = [&](size_t list, int64_t position, double value) {
    if (!reads(inputs, list)) return true;
    return inputs[list].constant && real_at(*inputs[list].constant, position) == value;
  };
  const int64_t count = std::ssize(listed_axes(inputs[0].rank()));
  return !reads(inputs, sizes_input) && holds(scales_input, entry, 1) &&
         holds(roi_input, entry, 0) && holds(roi_input, count + entry, 1);
}

std::optional<Shape> Resize::sizes_from_scales(Inference& inference, const Shape& sizes) const {
  inference.require_floating(scales_input);
  require_length(inference, scales_input, "scales", std::ssize(sizes));
  const Tensor* scales = inference.content(scales_input);
  if (scales == nullptr) return std::nullopt;
  Shape result;
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    const auto scale = static_cast<float>(real_at(*scales, i));
    if (!(scale >= formulas::least_scale && scale <= formulas::most_scale)) {
      fail("a scale is {}, but must be from 2^-30 to 2^30", scale);
    }
    const auto [up, down] = formulas::simplest_ratio(scale);
    result.push_back(floor_div(sizes[i] * up, down));
  }
  return result;
}

std::optional<Shape> Resize::sizes_from_list(Inference& inference, const Shape& sizes) const {
  if (inference.inputs[sizes_input].type != DataType::int64) {
    fail("sizes must be int64, but is {}", inference.inputs[sizes_input].type);
  }
  require_length(inference, sizes_input, "sizes", std::ssize(sizes));
  auto wanted = inference.integers(sizes_input);
  if (!wanted) return std::nullopt;
  for (const Dim& size : *wanted) {
    inference.require_at_least(size, 0, "the sizes {} must not be negative", {*wanted});
  }
  if (rule.aspect == ResizeRule::Aspect::stretch) return wanted;
  // Rounding keeps order, so the extreme scale gives the extreme size.
  const auto extreme = rule.aspect == ResizeRule::Aspect::not_larger ? min_of : max_of;
  Shape result;
  for (const Dim& size : sizes) {
    std::optional<Dim> best;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Dim rounded = floor_div((*wanted)[i] * size * 2 + sizes[i], max_of(sizes[i], 1) * 2);
      best = best ? extreme(*best, rounded) : rounded;
    }
    result.push_back(*best);
  }
  return result;
}

void Resize::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const Ints axes = listed_axes(x.rank());
  const bool has_sizes = is_given(inference.inputs, sizes_input);
  if (has_sizes && inference.inputs.has(scales_input)) {
    inference.require_equal(product(inference.inputs[scales_input].shape), 0,
                            "scales and sizes are both given", {});
  }
  if (!has_sizes && !is_given(inference.inputs, scales_input)) fail("it needs scales or sizes");
  if (reads(inference.inputs, roi_input)) {
    inference.require_floating(roi_input);
    require_length(inference, roi_input, "roi", 2 * std::ssize(axes));
  }
  Shape before;
  for (const int64_t axis : axes) before.push_back(x.shape[axis]);
  auto after =
      has_sizes ? sizes_from_list(inference, before) : sizes_from_scales(inference, before);
  if (!after) after = inference.unknown_shape(axes.size());
  Shape shape = x.shape;
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = (*after)[i];
  for (size_t i = 0; i < axes.size(); ++i) {
    inference.require_at_least(before[i], min_of((*after)[i], 1),
                               "the empty input {} cannot be resized to {}", {x.shape, shape});
    inference.require_at_least(std::numeric_limits<int>::max(), max_of(before[i], (*after)[i]),
                               "an axis of {} or {} is too long to resize", {x.shape, shape});
  }
  inference.add_output(x.type, shape);
}

void Resize::reference(InputTensors inputs, OutputTensors outputs) const {
  if (outputs[0].element_count() == 0) return;
  const InputInfos infos(inputs);
  const Ints axes = listed_axes(infos[0].rank());
  formulas::ResizeLists lists{.count = static_cast<int>(axes.size())};
  for (size_t i = 0; i < axes.size(); ++i) {
    lists.inputs[i] = inputs[0].shape()[axes[i]];
    lists.outputs[i] = outputs[0].shape()[axes[i]];
  }
  Tensor roi;
  Tensor scales;
  if (reads(infos, roi_input)) {
    roi = converted(inputs[roi_input], DataType::float32);
    lists.roi = roi.data<float>();
  }
  if (reads(infos, scales_input)) {
    scales = converted(inputs[scales_input], DataType::float32);
    lists.scales = scales.data<float>();
  }
  if (reads(infos, sizes_input)) lists.sizes = inputs[sizes_input].data<int64_t>();

  const bool blends = rule.mode != Interpolation::nearest;
  Tensor result = blends ? converted(inputs[0], DataType::float64).clone() : inputs[0];
  for (int entry = 0; entry < lists.count; ++entry) {
    const int64_t size = lists.outputs[entry];
    if (size == lists.inputs[entry] && keeps_positions(infos, entry)) continue;
    const formulas::ResizedAxis axis(rule, lists, entry);
    const int64_t count = formulas::resize_tap_count(rule, lists.inputs[entry], size);
    Taps taps(size * count);
    for (int64_t position = 0; position < size; ++position) {
      axis.write_taps(position, &taps[position * count]);
    }
    result = resized_along(result, axes[entry], size, taps, rule);
  }
  if (blends && !is_floating(outputs[0].type())) round_into_range(result, outputs[0].type());
  convert_elements(result, outputs[0]);
}

namespace {

const Registered<OperatorEntry> resize_operators{operator_entry<Resize>("Resize", 1, 4)};

}  // namespace
}  // namespace ingot
