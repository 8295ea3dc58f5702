// How an INT8 convolution finds the window of each output pixel.
#pragma once

#include "cpu/int8/integer.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

/// How a window is cut into runs of neighbouring input elements, each padded to whole words.
struct WindowRuns {
  WindowRuns(const ConvDesc& conv, const IntegerKernels& integers);

  /// Whether a run is a whole row of the window, rather than one tap.
  bool merges_taps;
  int64_t count;
  int64_t elements;
  int64_t words;
};

/// Finds the runs of each output pixel. They lie in the input itself if it needs no padding and
/// nothing is read beyond it, and otherwise in a padded copy.
class IntegerInput {
 public:
  IntegerInput(const Int8Context& context, const SymbolValues& symbols, WorkspaceLayout& workspace);
  void bind(const Binding& binding);

  /// Makes the copy, where there is one. Each run of the step starts with this.
  void prepare() const;
  /// Points at the first channel of a group in the window of each of these output pixels.
  void list_windows(Range pixels, int64_t group, const uint8_t** windows) const;
  /// Returns false, having done nothing, unless whole runs can lie in a padding of zeros.
  bool list_used_runs(Range pixels, UsedRuns* runs) const;
  /// The windows in a line of the output, and the bytes from each to the next.
  int64_t line_length() const { return horizontal_.output; }
  int64_t window_stride() const { return horizontal_.stride * strides_[2]; }
  /// In bytes from a window's start.
  const Ints& run_offsets() const { return run_offsets_; }

 private:
  void copy_row(int64_t row) const;
  template <class Element>
  void fill_row(int64_t row, Element* to) const;

  const Int8Context& context_;
  const ConvDesc& conv_;
  int64_t batch_;
  Sweep vertical_;
  Sweep horizontal_;
  int64_t element_bytes_;
  Ints source_strides_;
  bool is_copied_;
  int64_t padded_height_;
  /// In bytes, for images, rows and pixels, of what the windows lie in.
  Ints strides_;
  Ints run_offsets_;
  Region<uint8_t> copy_;
  const uint8_t* source_ = nullptr;
  uint8_t* copied_ = nullptr;
};

}  // namespace ingot::cpu
