#include "cpu/int8/integer_input.h"

#include <algorithm>

#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

/// The last word of a run may reach beyond its elements, where it meets weights of 0.
constexpr int64_t slack_bytes = 4;

/// The side of the matrices that are loaded straight from the windows, or 0.
int64_t side_in_place(const IntegerKernels& integers) {
  return integers.gathers_windows ? 0 : integers.matrix_side;
}

}  // namespace

WindowRuns::WindowRuns(const ConvDesc& conv, const IntegerKernels& integers)
    : merges_taps(conv.groups == 1 && conv.axes[1].dilation == 1),
      count(merges_taps ? conv.axes[0].kernel : conv.taps()),
      elements(conv.taps() * conv.group_channels() / count),
      words(round_up(ceil_div(elements, integers.channels_per_word),
                     std::max<int64_t>(side_in_place(integers), 1))) {}

IntegerInput::IntegerInput(const Int8Context& context, const SymbolValues& symbols,
                           WorkspaceLayout& workspace)
    : context_(context),
      conv_(context.step.conv()),
      batch_(context.step.inputs[0].shape[0].evaluate(symbols)),
      vertical_(sweep_of(conv_.axes[0], symbols)),
      horizontal_(sweep_of(conv_.axes[1], symbols)),
      element_bytes_(4 / context.integers.channels_per_word),
      source_strides_(evaluate(context.step.inputs[0].strides, symbols)),
      padded_height_(padded_size(vertical_)),
      strides_(source_strides_) {
  const WindowRuns runs(conv_, context.integers);
  const bool has_gaps = source_strides_[3] != 1 ||
                        (runs.elements > conv_.channels && source_strides_[2] != conv_.channels);
  const int64_t side = side_in_place(context.integers);
  is_copied_ = side != 0 || element_bytes_ != 1 || runs.elements % 4 != 0 || has_gaps ||
               padded_height_ != vertical_.input || padded_size(horizontal_) != horizontal_.input;
  if (is_copied_) {
    strides_ = dense_strides(
        {batch_, padded_height_, padded_size(horizontal_), conv_.channels * element_bytes_});
    const int64_t surplus = slack_bytes + side * (window_stride() + 4);
    copy_ = workspace.add<uint8_t>(checked_multiply(batch_, strides_[0]) + surplus);
  }
  for (int64_t y = 0; y < vertical_.kernel; ++y) {
    for (int64_t x = 0; x < (runs.merges_taps ? 1 : horizontal_.kernel); ++x) {
      run_offsets_.push_back(y * vertical_.dilation * strides_[1] +
                             x * horizontal_.dilation * strides_[2]);
    }
  }
}

void IntegerInput::bind(const Binding& binding) {
  source_ = static_cast<const uint8_t*>(binding.inputs[0]);
  if (is_copied_) copied_ = copy_.in(Workspace::of(binding));
}

template <class Element>
void IntegerInput::fill_row(int64_t row, Element* to) const {
  const int64_t channels = conv_.channels;
  const auto padding = static_cast<Element>(conv_.padding);
  const int64_t y = row % padded_height_ - vertical_.pad_before;
  if (y < 0 || y >= vertical_.input) {
    std::fill_n(to, padded_size(horizontal_) * channels, padding);
    return;
  }
  const int64_t width = horizontal_.input;
  to = std::fill_n(to, horizontal_.pad_before * channels, padding);
  std::fill_n(to + width * channels, horizontal_.pad_after * channels, padding);
  const uint8_t* from =
      source_ + row / padded_height_ * source_strides_[0] + y * source_strides_[1];
  const int64_t pixel_stride = source_strides_[2];
  if (sizeof(Element) == 1 && channels == picture_channels && pixel_stride == 1) {
    context_.integers.interleave_planes(from, source_strides_[3], width,
                                        reinterpret_cast<uint8_t*>(to));
  } else if (source_strides_[3] != 1) {
    for (int64_t channel = 0; channel < channels; ++channel, from += source_strides_[3]) {
      for (int64_t x = 0; x < width; ++x) to[x * channels + channel] = from[x * pixel_stride];
    }
  } else if (pixel_stride == channels) {
    context_.integers.copy_channels(from, to, width * channels);
  } else {
    for (int64_t x = 0; x < width; ++x) {
      context_.integers.copy_channels(from + x * pixel_stride, to + x * channels, channels);
    }
  }
}

void IntegerInput::copy_row(int64_t row) const {
  void* to = copied_ + row * strides_[1];
  if (element_bytes_ == 1) return fill_row(row, static_cast<uint8_t*>(to));
  fill_row(row, static_cast<int16_t*>(to));
}

void IntegerInput::prepare() const {
  if (!is_copied_) return;
  std::fill_n(copied_ + batch_ * strides_[0], slack_bytes, 0);
  for_each_range(context_.pool, batch_ * padded_height_, strides_[1] / 4,
                 [&](Range rows, int /*worker*/) {
                   for (int64_t row = rows.begin; row < rows.end; ++row) copy_row(row);
                 });
}

bool IntegerInput::list_used_runs(Range pixels, UsedRuns* runs) const {
  if (conv_.padding != 0 || padded_height_ == vertical_.input) return false;
  const int64_t runs_in_line = std::ssize(run_offsets_) / vertical_.kernel;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t line = pixel / horizontal_.output;
    const int64_t top = line % vertical_.output * vertical_.stride - vertical_.pad_before;
    const auto runs_above = [&](int64_t y) {
      const int64_t taps = ceil_div(std::max<int64_t>(y - top, 0), vertical_.dilation);
      return static_cast<int32_t>(std::min(taps, vertical_.kernel) * runs_in_line);
    };
    const int64_t end = std::min((line + 1) * horizontal_.output, pixels.end);
    runs = std::fill_n(runs, end - pixel, UsedRuns{runs_above(0), runs_above(vertical_.input)});
    pixel = end;
  }
  return true;
}

void IntegerInput::list_windows(Range pixels, int64_t group, const uint8_t** windows) const {
  const uint8_t* first =
      (is_copied_ ? copied_ : source_) + group * conv_.group_channels() * element_bytes_;
  const int64_t line = pixels.begin / horizontal_.output;
  int64_t image = line / vertical_.output;
  int64_t y = line % vertical_.output;
  int64_t x = pixels.begin % horizontal_.output;
  const int64_t step = window_stride();
  for (int64_t left = pixels.size(); left > 0; x = 0) {
    const uint8_t* start = first + image * strides_[0] + y * vertical_.stride * strides_[1];
    const int64_t end = std::min(horizontal_.output, x + left);
    for (left -= end - x; x < end; ++x) *windows++ = start + x * step;
    if (++y == vertical_.output) {
      y = 0;
      ++image;
    }
  }
}

}  // namespace ingot::cpu
