// How a floating-point convolution finds the window of each output pixel.
#pragma once

#include "cpu/device/machine.h"
#include "cpu/elementwise/copy_2d.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

/// Whether the convolution has so few channels that it works on a padded copy of its input, in
/// which each row of a window is one run of elements.
bool merges_taps(const ConvDesc& conv);
/// The runs of neighbouring input elements that make up one output pixel's window.
int64_t runs_per_row(const ConvDesc& conv);
/// The elements in each of them, within one group.
int64_t run_length(const ConvDesc& conv);

/// Finds the parts of a convolution's input that each output pixel reads.
class ConvInput {
 public:
  ConvInput(const StepContext& context, const SymbolValues& symbols, WorkspaceLayout& workspace,
            Storage storage = Storage::fp32);
  void bind(const Binding& binding);

  int64_t taps() const { return taps_; }
  /// Whether each float that it points at is two numbers in BF16.
  bool has_pairs() const { return has_pairs_; }
  /// The floats in a run, within one group.
  int64_t run() const { return run_; }

  /// Makes the padded or widened copy, where there is one. Each run of the step starts with this.
  void prepare() const;
  /// Fills runs[tap * pixels.size() + i] for the i-th of these output pixels.
  void list_runs(Range pixels, const float** runs) const;
  /// An input pixel's channels, or zeros if it lies outside. Not for merged taps.
  const float* pixel(int64_t image, int64_t y, int64_t x) const {
    if (y < 0 || y >= vertical.input || x < 0 || x >= horizontal.input) return zeros_.data();
    return static_cast<const float*>(data_) + image * strides_[0] + y * strides_[1] +
           x * strides_[2];
  }

  /// What `pixel` gives outside the image.
  const float* padding() const { return zeros_.data(); }

  const int64_t batch;
  const Sweep vertical;
  const Sweep horizontal;

 private:
  void pad_row(int64_t row) const;
  void list_line(int64_t line, Range xs, const float** runs, int64_t tap_stride) const;

  const StepContext& context_;
  const ConvDesc& conv_;
  bool merges_taps_;
  bool is_pointwise_;
  bool has_pairs_;
  int64_t taps_;
  int64_t run_;
  Ints strides_;
  std::vector<float> zeros_;
  int64_t padded_height_;
  int64_t padded_row_floats_;
  Region<float> padded_;
  /// For a BF16 input and a kernel for FP32: where that lies, and its copy.
  View2d bfloats_{};
  std::optional<Region<float>> widened_;
  void* data_ = nullptr;
  Workspace memory_;
};

}  // namespace ingot::cpu
