// Resize: an output row is a blend of input rows, whose pixels are then blended.
#include <algorithm>

#include "cpu/tactics.h"
#include "plan/steps/resize.h"

namespace ingot::cpu {
namespace {

class ResizeRun {
 public:
  using Fixed = StepContext;

  ResizeRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        desc_(fixed.step.get<ResizeDesc>()),
        input_shape_(evaluate(fixed.step.inputs[0].shape, symbols)),
        output_shape_(evaluate(fixed.step.outputs[0].shape, symbols)),
        output_strides_(evaluate(fixed.step.outputs[0].strides, symbols)),
        row_floats_(input_shape_[2] * input_shape_[3]) {
    for (size_t side = 0; side < 2; ++side) {
      tap_counts_[side] = resize_tap_count(desc_, side, symbols);
      taps_[side] = workspace.add<BlendTap>(output_shape_[1 + side] * tap_counts_[side]);
    }
    if (tap_counts_[0] > 1) {
      blended_rows_ = workspace.add(row_floats_, fixed.pool.size());
    } else {
      // Long rows are shared out too, where that repeats no work.
      constexpr int64_t strip_floats = 16384;
      strips_ = ceil_div(output_shape_[2] * output_shape_[3], strip_floats);
    }
  }

  void bind(const Binding& binding) {
    lists_ = resize_lists(desc_, binding);
    input_ = static_cast<const float*>(binding.inputs[0]);
    output_ = static_cast<float*>(binding.outputs[0]);
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    write_taps(0);
    write_taps(1);
    const Partition strips(output_shape_[2], strips_);
    for_each_range(fixed_.pool, output_shape_[0] * output_shape_[1] * strips.count(),
                   strips.largest() * output_shape_[3], [&](Range tasks, int worker) {
                     for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                       make_strip(task / strips.count(), strips[task % strips.count()], worker);
                     }
                   });
  }

  WorkspaceLayout workspace;

 private:
  void write_taps(size_t side) const {
    BlendTap* taps = taps_[side].in(memory_);
    if (!desc_.entries[side]) {
      taps[0] = {0, 1};
      return;
    }
    constexpr int64_t position_cost = 32;
    const formulas::ResizedAxis axis(desc_.op->rule, lists_, *desc_.entries[side]);
    for_each_range(fixed_.pool, output_shape_[1 + side], position_cost, [&](Range range, int) {
      for (int64_t position = range.begin; position < range.end; ++position) {
        axis.write_taps(position, taps + position * tap_counts_[side]);
      }
    });
  }

  void make_strip(int64_t row, Range pixels, int worker) const {
    const int64_t channels = output_shape_[3];
    const int64_t pixel_stride = output_strides_[2];
    const BlendTap* vertical = taps_[0].in(memory_) + row % output_shape_[1] * tap_counts_[0];
    const BlendTap* horizontal = taps_[1].in(memory_);
    float* output = output_ + row * output_strides_[1];
    const auto is_outside = [&](int64_t x) {
      return vertical->index == formulas::outside_input ||
             horizontal[x * tap_counts_[1]].index == formulas::outside_input;
    };
    const auto fill = [&](int64_t x) {
      std::fill_n(output + x * pixel_stride, channels, desc_.op->rule.fill);
    };
    // Positions move steadily along an axis, so those outside the input are at its ends.
    while (pixels.size() > 0 && is_outside(pixels.begin)) fill(pixels.begin++);
    while (pixels.size() > 0 && is_outside(pixels.end - 1)) fill(--pixels.end);
    if (pixels.size() == 0) return;

    const float* image = input_ + row / output_shape_[1] * input_shape_[1] * row_floats_;
    const float* source = image + vertical->index * row_floats_;
    if (tap_counts_[0] > 1) {
      float* blended = blended_rows_.in(memory_, worker);
      fixed_.kernels.blend({.input = image,
                            .channels = row_floats_,
                            .taps = vertical,
                            .tap_count = tap_counts_[0],
                            .output = blended});
      source = blended;
    }
    fixed_.kernels.blend({.input = source,
                          .channels = channels,
                          .taps = horizontal + pixels.begin * tap_counts_[1],
                          .tap_count = tap_counts_[1],
                          .pixels = pixels.size(),
                          .output = output + pixels.begin * pixel_stride,
                          .output_stride = pixel_stride});
  }

  const Fixed& fixed_;
  const ResizeDesc& desc_;
  Ints input_shape_;
  Ints output_shape_;
  Ints output_strides_;
  int64_t row_floats_;
  int64_t strips_ = 1;
  /// Of the height and the width.
  std::array<int64_t, 2> tap_counts_{};
  std::array<Region<BlendTap>, 2> taps_;
  Region<float> blended_rows_;
  formulas::ResizeLists lists_{};
  const float* input_ = nullptr;
  float* output_ = nullptr;
  Workspace memory_;
};

const Registered<TacticFamily> resize_tactics{
    kernel_for<ResizeDesc>(make_kernel<KernelOf<ResizeRun>>)};

}  // namespace
}  // namespace ingot::cpu
