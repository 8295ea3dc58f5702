#include "cpu/conv/conv_input.h"

#include "cpu/conv/panels.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

bool merges_taps(const ConvDesc& conv) {
  constexpr int64_t most_channels = 8;
  return conv.groups == 1 && conv.channels <= most_channels && conv.axes[1].kernel > 1 &&
         conv.axes[1].dilation == 1;
}

int64_t runs_per_row(const ConvDesc& conv) {
  return merges_taps(conv) ? conv.axes[0].kernel : conv.taps();
}

int64_t run_length(const ConvDesc& conv) {
  return conv.taps() * conv.group_channels() / runs_per_row(conv);
}

ConvInput::ConvInput(const StepContext& context, const SymbolValues& symbols,
                     WorkspaceLayout& workspace, Storage storage)
    : batch(context.step.inputs[0].shape[0].evaluate(symbols)),
      vertical(sweep_of(context.step.conv().axes[0], symbols)),
      horizontal(sweep_of(context.step.conv().axes[1], symbols)),
      context_(context),
      conv_(context.step.conv()),
      merges_taps_(merges_taps(conv_)),
      is_pointwise_(conv_.is_pointwise()),
      has_pairs_(context.step.inputs[0].type == DataType::bfloat16 && !merges_taps_ &&
                 storage == Storage::also_bfloat),
      taps_(runs_per_row(conv_)),
      run_(run_length(conv_)),
      strides_(evaluate(context.step.inputs[0].strides, symbols)),
      zeros_(is_pointwise_ ? 0 : conv_.channels),
      padded_height_(padded_size(vertical)),
      padded_row_floats_(padded_size(horizontal) * conv_.channels) {
  if (merges_taps_) {
    padded_ = workspace.add(product(Ints{batch, padded_height_, padded_row_floats_}));
  } else if (has_pairs_) {
    run_ /= 2;
    for (int64_t& stride : strides_) stride /= 2;
  } else if (context.step.inputs[0].type == DataType::bfloat16) {
    const Ints shape{batch, vertical.input, horizontal.input, conv_.channels};
    bfloats_ = {nullptr, DataType::bfloat16, strides_[2], 1};
    widened_ = workspace.add(product(shape));
    strides_ = dense_strides(shape);
  }
}

void ConvInput::bind(const Binding& binding) {
  memory_ = Workspace::of(binding);
  bfloats_.data = binding.inputs[0];
  data_ = widened_ ? widened_->in(memory_) : binding.inputs[0];
}

void ConvInput::pad_row(int64_t row) const {
  float* to = padded_.in(memory_) + row * padded_row_floats_;
  std::fill_n(to, padded_row_floats_, 0.0F);
  const int64_t y = row % padded_height_ - vertical.pad_before;
  if (y < 0 || y >= vertical.input) return;
  const View2d lines{data_, context_.step.inputs[0].type, strides_[0], strides_[1]};
  const View2d pixels{lines.at(row / padded_height_, y), lines.type, strides_[2], strides_[3]};
  copy_2d(context_.kernels, pixels,
          float_view(to + horizontal.pad_before * conv_.channels, conv_.channels), horizontal.input,
          conv_.channels);
}

void ConvInput::prepare() const {
  const auto widen = [&](Range pixels, int /*worker*/) {
    View2d from = bfloats_;
    from.data = bfloats_.at(pixels.begin, 0);
    const float* to = static_cast<float*>(data_) + pixels.begin * conv_.channels;
    copy_2d(context_.kernels, from, float_view(to, conv_.channels), pixels.size(), conv_.channels);
  };
  if (widened_) {
    for_each_range(context_.pool, batch * vertical.input * horizontal.input, conv_.channels, widen);
  }
  if (!merges_taps_) return;
  const auto pad_rows = [&](Range rows, int /*worker*/) {
    for (int64_t row = rows.begin; row < rows.end; ++row) pad_row(row);
  };
  for_each_range(context_.pool, batch * padded_height_, padded_row_floats_, pad_rows);
}

void ConvInput::list_line(int64_t line, Range xs, const float** runs, int64_t tap_stride) const {
  const int64_t image = line / vertical.output;
  for (int64_t tap_y = 0; tap_y < vertical.kernel; ++tap_y) {
    const int64_t padded_y = line % vertical.output * vertical.stride + tap_y * vertical.dilation;
    if (merges_taps_) {
      const float* row =
          padded_.in(memory_) + (image * padded_height_ + padded_y) * padded_row_floats_;
      const int64_t step = horizontal.stride * conv_.channels;
      list_rows(row + xs.begin * step, step, xs.size(), runs + tap_y * tap_stride);
      continue;
    }
    for (int64_t tap_x = 0; tap_x < horizontal.kernel; ++tap_x, runs += tap_stride) {
      const int64_t shift = tap_x * horizontal.dilation - horizontal.pad_before;
      for (int64_t x = xs.begin; x < xs.end; ++x) {
        runs[x - xs.begin] =
            pixel(image, padded_y - vertical.pad_before, x * horizontal.stride + shift);
      }
    }
  }
}

void ConvInput::list_runs(Range pixels, const float** runs) const {
  if (is_pointwise_) {
    const float* first = static_cast<const float*>(data_) + pixels.begin * strides_[2];
    return list_rows(first, strides_[2], pixels.size(), runs);
  }
  for (int64_t next = pixels.begin; next < pixels.end;) {
    const int64_t x = next % horizontal.output;
    const Range xs{x, std::min(horizontal.output, x + pixels.end - next)};
    list_line(next / horizontal.output, xs, runs + next - pixels.begin, pixels.size());
    next += xs.size();
  }
}

}  // namespace ingot::cpu
