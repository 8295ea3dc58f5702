#include "ops/nn/window.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

Shape window_output(Inference& inference, const Dim& channels,
                    const std::vector<WindowAxis>& axes) {
  const Shape& input = inference.inputs[0].shape;
  Shape shape{input[0], channels};
  for (const WindowAxis& axis : axes) {
    inference.require_at_least(axis.output, 1,
                               text("the input {{}} is too small for a window of {}", axis.reach()),
                               {input});
    shape.push_back(axis.output);
  }
  return shape;
}

/// For a pool that is larger than its input, ONNX Runtime rounds the quotient towards zero.
void let_overhang(WindowAxis& axis) {
  const int64_t unpadded_reach = axis.reach() - axis.pad_before.value() - axis.pad_after.value();
  if (axis.input.is_static()) {
    axis.output = (axis.input.value() - unpadded_reach) / axis.stride + 1;
  } else if (axis.stride > 1 && unpadded_reach > 1) {
    axis.output = max_of(axis.output, 1);
  }
}

Ints kernel_of(const Shape& input, const Shape& weights) {
  if (weights.size() != input.size() || input.size() < 3) {
    fail("the input {} and the weights {} must be of one rank, at least 3", input, weights);
  }
  const Shape kernel = axes_of(weights, 2, weights.size());
  if (!is_static(kernel)) fail("the weights {} must have a fixed spatial size", weights);
  return evaluate(kernel);
}

/// Checks the inputs of a convolution whose weights stand for `channels` and `filters`.
void check_layer(Inference& inference, int64_t groups, const Dim& channels, const Dim& filters) {
  const Shape& x = inference.inputs[0].shape;
  const Shape& w = inference.inputs[1].shape;
  inference.require_floating(0);
  for (size_t i = 1; i < inference.inputs.size(); ++i) inference.require_same_type(0, i);
  if (groups < 1) fail("group is {}, but must be positive", groups);
  const std::string message =
      text("the channels of the input {{}} do not fit the weights {{}} with group {}", groups);
  inference.require_equal(x[1], channels, message, {x, w});
  inference.require_equal(floor_div(w[0], groups) * groups, w[0], message, {x, w});
  if (inference.inputs.has(Conv::bias_input)) {
    const Shape& bias = inference.inputs[Conv::bias_input].shape;
    if (bias.size() != 1) fail("the bias {} must have one axis", bias);
    inference.require_equal(bias[0], filters, "the bias {} does not fit the weights {}", {bias, w});
  }
}

/// Lists the taps of the window at each output position.
class WindowWalk {
 public:
  struct Tap {
    int64_t in_kernel;
    int64_t in_input;
  };

  explicit WindowWalk(const std::vector<WindowAxis>& axes) {
    for (const WindowAxis& axis : axes) {
      axes_.push_back(evaluate(axis));
      kernel.push_back(axis.kernel);
      input.push_back(axes_.back().input);
      output.push_back(axes_.back().output);
    }
  }

  /// The taps that fall on the input. `padded_count` also counts those that fall on padding.
  std::vector<Tap> taps(const Position& at, int64_t& padded_count) const {
    std::vector<Tap> found;
    padded_count = 0;
    for (Position tap(kernel); tap.is_valid(); tap.advance()) {
      bool is_on_input = true;
      bool is_on_padded_input = true;
      int64_t offset = 0;
      for (size_t i = 0; i < axes_.size(); ++i) {
        const FixedWindowAxis& axis = axes_[i];
        const int64_t place = at[i] * axis.stride + tap[i] * axis.dilation - axis.pad_before;
        is_on_input = is_on_input && place >= 0 && place < axis.input;
        is_on_padded_input = is_on_padded_input && place < axis.input + axis.pad_after;
        offset = offset * axis.input + place;
      }
      if (is_on_input) found.push_back({tap.flat(), offset});
      if (is_on_padded_input) ++padded_count;
    }
    return found;
  }

  Ints kernel;
  Ints input;
  Ints output;

 private:
  std::vector<FixedWindowAxis> axes_;
};

/// Turns a row-major offset into a column-major one.
int64_t columns_first(int64_t offset, const Ints& shape) {
  int64_t result = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    result = result * shape[axis] + offset % shape[axis];
    offset /= shape[axis];
  }
  return result;
}

}  // namespace

Ints checked_list(const char* name, const std::optional<Ints>& given, size_t length,
                  int64_t lowest) {
  // Keeps products of these numbers far from overflow.
  constexpr int64_t largest_attribute = 1 << 24;
  const Ints list = given.value_or(Ints(length, lowest));
  const auto is_valid = [&](int64_t n) { return n >= lowest && n <= largest_attribute; };
  if (list.size() != length || !std::ranges::all_of(list, is_valid)) {
    fail("{} is {}, but must have {} entries from {} to {}", name, list, length, lowest,
         largest_attribute);
  }
  return list;
}

FixedWindowAxis evaluate(const WindowAxis& axis, const SymbolValues& symbols) {
  return {axis.kernel,
          axis.stride,
          axis.dilation,
          axis.pad_before.evaluate(symbols),
          axis.pad_after.evaluate(symbols),
          axis.input.evaluate(symbols),
          axis.output.evaluate(symbols)};
}

Window::Window(AttributeReader& attributes)
    : kernel_(attributes.take<Ints>("kernel_shape")),
      strides_(attributes.take<Ints>("strides")),
      dilations_(attributes.take<Ints>("dilations")),
      pads_(attributes.take<Ints>("pads")),
      auto_pad_(static_cast<AutoPad>(
          attributes.take_choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))) {
  const bool has_pads = pads_ && std::ranges::any_of(*pads_, [](int64_t pad) { return pad != 0; });
  if (has_pads && auto_pad_ != AutoPad::explicit_pads) fail("pads and auto_pad are both given");
}

void Window::place(WindowAxis& axis) const {
  const int64_t stride = axis.stride;
  if (auto_pad_ == AutoPad::same_upper || auto_pad_ == AutoPad::same_lower) {
    axis.output = floor_div(axis.input + (stride - 1), stride);
    const Dim total = max_of((axis.output - 1) * stride + axis.reach() - axis.input, 0);
    axis.pad_before = floor_div(auto_pad_ == AutoPad::same_upper ? total : total + 1, 2);
    axis.pad_after = floor_div(auto_pad_ == AutoPad::same_upper ? total + 1 : total, 2);
    return;
  }
  const Dim travel = axis.input + axis.pad_before + axis.pad_after - axis.reach();
  axis.output = floor_div(travel, stride) + 1;
  if (rounds_up && auto_pad_ == AutoPad::explicit_pads) {
    // A last window that would start in the padding behind the input is left out.
    const Dim last_start = min_of(travel + (stride - 1), axis.input + axis.pad_before - 1);
    axis.output = floor_div(last_start, stride) + 1;
  }
}

std::vector<WindowAxis> Window::axes(const Shape& input, const std::optional<Ints>& kernel) const {
  if (input.size() < 3) fail("the input {} needs batch, channel and spatial axes", input);
  if (!kernel && !kernel_) fail("attribute \"kernel_shape\" is missing");
  if (kernel && kernel_ && kernel != kernel_) {
    fail("kernel_shape is {}, but the weights have {}", *kernel_, *kernel);
  }
  const size_t count = input.size() - 2;
  const Ints sizes = checked_list("the kernel's shape", kernel ? kernel : kernel_, count, 1);
  const Ints strides = checked_list("strides", strides_, count, 1);
  const Ints dilations = checked_list("dilations", dilations_, count, 1);
  const Ints pads = checked_list("pads", pads_, 2 * count, 0);
  std::vector<WindowAxis> result;
  for (size_t i = 0; i < count; ++i) {
    result.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[count + i], input[2 + i]});
    place(result.back());
    const bool rounds_down =
        auto_pad_ == AutoPad::valid || (auto_pad_ == AutoPad::explicit_pads && !rounds_up);
    if (!kernel && rounds_down) let_overhang(result.back());
  }
  return result;
}

std::vector<WindowAxis> Window::transposed_axes(const Shape& input,
                                                const std::optional<Ints>& kernel,
                                                const std::optional<Ints>& output_padding,
                                                const std::optional<Ints>& output_shape) const {
  std::vector<WindowAxis> result = axes(input, kernel);
  const size_t count = result.size();
  const Ints extra = checked_list("output_padding", output_padding, count, 0);
  // Some exporters list the batch and the channels too.
  std::optional<Ints> listed = output_shape;
  if (listed && listed->size() == count + 2) listed->erase(listed->begin(), listed->begin() + 2);
  const Ints wanted = checked_list("output_shape", listed, count, 1);
  const bool is_same = auto_pad_ == AutoPad::same_upper || auto_pad_ == AutoPad::same_lower;
  for (size_t i = 0; i < count; ++i) {
    WindowAxis& axis = result[i];
    axis.output = input[2 + i];
    const Dim covered = (axis.output - 1) * axis.stride + axis.reach();
    if (listed || is_same) {
      axis.input = listed ? wanted[i] : axis.output * axis.stride;
      // A result that is larger than what the windows cover grows at its end.
      const Dim total = max_of(covered + extra[i] - axis.input, 0);
      axis.pad_before = floor_div(auto_pad_ == AutoPad::same_upper ? total : total + 1, 2);
    } else {
      axis.input = covered + extra[i] - axis.pad_before - axis.pad_after;
    }
    axis.pad_after = covered - axis.input - axis.pad_before;
  }
  return result;
}

std::vector<WindowAxis> Conv::axes(const Shape& input, const Shape& weights) const {
  return window_.axes(input, kernel_of(input, weights));
}

void Conv::infer(Inference& inference) const {
  const Shape& w = inference.inputs[1].shape;
  const std::vector<WindowAxis> spatial = axes(inference.inputs[0].shape, w);
  check_layer(inference, groups, w[1] * groups, w[0]);
  inference.add_output(inference.inputs[0].type, window_output(inference, w[0], spatial));
}

void Conv::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const Tensor& w = inputs[1];
  const WindowWalk walk(axes(to_shape(x.shape()), to_shape(w.shape())));
  const int64_t filters = w.shape()[0];
  const int64_t depth = w.shape()[1];
  const int64_t input_area = product(walk.input);
  const int64_t kernel_area = product(walk.kernel);
  const int64_t output_area = product(walk.output);
  for (Position at(walk.output); at.is_valid(); at.advance()) {
    int64_t padded_count = 0;
    const auto taps = walk.taps(at, padded_count);
    for (int64_t plane = 0; plane < x.shape()[0] * filters; ++plane) {
      const int64_t filter = plane % filters;
      const int64_t first_channel = plane / (filters / groups) * depth;
      double sum = inputs.size() > bias_input ? real_at(inputs[bias_input], filter) : 0;
      for (int64_t c = 0; c < depth; ++c) {
        for (const auto& tap : taps) {
          sum += real_at(x, (first_channel + c) * input_area + tap.in_input) *
                 real_at(w, (filter * depth + c) * kernel_area + tap.in_kernel);
        }
      }
      set_real(outputs[0], plane * output_area + at.flat(), sum);
    }
  }
}

std::vector<WindowAxis> ConvTranspose::axes(const Shape& input, const Shape& weights) const {
  return window_.transposed_axes(input, kernel_of(input, weights), output_padding_, output_shape_);
}

void ConvTranspose::infer(Inference& inference) const {
  const Shape& x = inference.inputs[0].shape;
  const Shape& w = inference.inputs[1].shape;
  const std::vector<WindowAxis> spatial = axes(x, w);
  check_layer(inference, groups, w[0], w[1] * groups);
  Shape shape{x[0], w[1] * groups};
  for (const WindowAxis& axis : spatial) {
    inference.require_at_least(min_of(axis.input, axis.output), 1,
                               "the input {} is too small to leave a result", {x});
    shape.push_back(axis.input);
  }
  inference.add_output(inference.inputs[0].type, shape);
}

void ConvTranspose::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const Tensor& w = inputs[1];
  const WindowWalk walk(axes(to_shape(x.shape()), to_shape(w.shape())));
  const int64_t channels = w.shape()[0];
  const int64_t group_filters = w.shape()[1];
  const int64_t result_area = product(walk.input);
  const int64_t kernel_area = product(walk.kernel);
  const int64_t source_area = product(walk.output);
  Tensor sums(DataType::float64, outputs[0].shape());
  const bool has_bias = inputs.size() > Conv::bias_input;
  for (int64_t i = 0; i < sums.element_count(); ++i) {
    const int64_t filter = i / result_area % (group_filters * groups);
    sums.data<double>()[i] = has_bias ? real_at(inputs[Conv::bias_input], filter) : 0;
  }
  for (Position at(walk.output); at.is_valid(); at.advance()) {
    int64_t padded_count = 0;
    const auto taps = walk.taps(at, padded_count);
    for (int64_t plane = 0; plane < x.shape()[0] * channels; ++plane) {
      const double value = real_at(x, plane * source_area + at.flat());
      const int64_t first_filter = plane / (channels / groups) * group_filters;
      for (int64_t f = 0; f < group_filters; ++f) {
        const int64_t first_weight = (plane % channels * group_filters + f) * kernel_area;
        for (const auto& tap : taps) {
          sums.data<double>()[(first_filter + f) * result_area + tap.in_input] +=
              value * real_at(w, first_weight + tap.in_kernel);
        }
      }
    }
  }
  convert_elements(sums, outputs[0]);
}

Pool::Pool(AttributeReader& attributes, PoolKind pool_kind) : kind(pool_kind), window_(attributes) {
  window_.rounds_up = attributes.take_flag("ceil_mode", false);
  if (kind == PoolKind::max) {
    counts_columns_first = attributes.take_flag("storage_order", false);
  } else if (attributes.take_flag("count_include_pad", false)) {
    kind = PoolKind::average_with_padding;
  }
}

void Pool::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  if (kind != PoolKind::max) inference.require_floating(0);
  const std::vector<WindowAxis> spatial = axes(x.shape);
  Shape shape{x.shape[0], x.shape[1]};
  for (const WindowAxis& axis : spatial) {
    const std::string message =
        text("the input {{}} is too small for a window of {}", axis.reach());
    inference.require_at_least(axis.input, 1, message, {x.shape});
    inference.require_at_least(axis.output, 0, message, {x.shape});
    if (!axis.output.is_static() && axis.stride > 1) {
      // The formula of a dynamic size holds while the window overhangs by less than a stride.
      const Dim padded = axis.input + axis.pad_before + axis.pad_after;
      inference.require_at_least(padded + axis.stride - 1, axis.reach(), message, {x.shape});
    }
    shape.push_back(axis.output);
  }
  inference.add_output(x.type, shape);
  if (kind == PoolKind::max && inference.output_count > 1) {
    inference.add_output(DataType::int64, shape);
  }
}

void Pool::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const WindowWalk walk(axes(to_shape(x.shape())));
  const int64_t input_area = product(walk.input);
  const int64_t output_area = product(walk.output);
  for (Position at(walk.output); at.is_valid(); at.advance()) {
    int64_t padded_count = 0;
    const auto taps = walk.taps(at, padded_count);
    const int64_t divisor = kind == PoolKind::average ? std::ssize(taps) : padded_count;
    for (int64_t plane = 0; plane < x.shape()[0] * x.shape()[1]; ++plane) {
      double sum = 0;
      double peak = -std::numeric_limits<double>::infinity();
      int64_t peak_at = taps.empty() ? 0 : taps.front().in_input;
      for (const auto& tap : taps) {
        const double value = real_at(x, plane * input_area + tap.in_input);
        sum += value;
        if (value > peak || std::isnan(value)) {
          peak = value;
          peak_at = tap.in_input;
        }
      }
      const int64_t place = plane * output_area + at.flat();
      set_real(outputs[0], place,
               kind == PoolKind::max ? peak : sum / static_cast<double>(divisor));
      if (outputs.size() == 1) continue;
      if (counts_columns_first && !taps.empty()) peak_at = columns_first(peak_at, walk.input);
      set_integer(outputs[1], place, plane * input_area + peak_at);
    }
  }
}

std::string window_text(const std::array<WindowAxis, 2>& axes) {
  std::string result = text("{}x{}", axes[0].kernel, axes[1].kernel);
  if (axes[0].stride * axes[1].stride > 1) {
    result += text(" stride {}x{}", axes[0].stride, axes[1].stride);
  }
  if (axes[0].dilation * axes[1].dilation > 1) {
    result += text(" dilation {}x{}", axes[0].dilation, axes[1].dilation);
  }
  return result;
}

namespace {

const Registered<OperatorEntry> window_operators{
    operator_entry<Pool>("AveragePool", 1, 1, PoolKind::average),
    operator_entry<Conv>("Conv", 2, 3),
    operator_entry<ConvTranspose>("ConvTranspose", 2, 3),
    operator_entry<Pool>("MaxPool", 1, 1, PoolKind::max),
};

}  // namespace
}  // namespace ingot
