// The layout in which `Kernels::multiply` reads its right-hand side.
#pragma once

#include "cpu/device/machine.h"
#include "cpu/elementwise/copy_2d.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {

/// A convolution's weights in FP32.
class FilterBank {
 public:
  explicit FilterBank(const ConvDesc& conv);

  const ConvDesc& conv() const { return conv_; }
  /// One channel's [tap, filter] matrix, from `first_filter` on. If there are several taps, further
  /// rows are those of the following channels.
  View2d taps_of(int64_t channel, int64_t first_filter = 0) const;
  /// One tap's [channel of the group, filter] matrix, from `first_filter` on.
  View2d matrix(int64_t tap, int64_t first_filter) const;
  float at(int64_t filter, int64_t channel, int64_t tap) const {
    return values_
        .data<float>()[filter * conv_.filter_stride + channel * conv_.channel_stride + tap];
  }

 private:
  const ConvDesc& conv_;
  Tensor values_;
};

/// A [depth, columns] matrix, cut into panels of columns that are stored one after the other. The
/// panels are as even as whole vectors allow, because a narrow one is slow.
class Panels {
 public:
  Panels(const Kernels& kernels, int64_t k_size, int64_t columns)
      : Panels(kernels, k_size, columns, kernels.panel_width) {}
  Panels(const Kernels& kernels, int64_t k_size, int64_t columns, int64_t most_width)
      : kernels_(kernels),
        k_size_(k_size),
        padded_columns_(round_up(columns, kernels.lanes)),
        parts_(columns, ceil_div(columns, most_width), kernels.lanes) {}

  int64_t count() const { return parts_.count(); }
  int64_t floats() const { return k_size_ * padded_columns_; }
  Range columns(int64_t panel) const { return parts_[panel]; }
  int64_t width(int64_t panel) const { return round_up(parts_[panel].size(), kernels_.lanes); }
  int64_t offset(int64_t panel) const { return parts_[panel].begin * k_size_; }

  /// Writes one panel of `matrix`, padding included, to `to`.
  void pack(const View2d& matrix, int64_t panel, float* to) const;
  void pack_all(const View2d& matrix, float* to) const;
  /// Writes one panel of a group's weights. The depth runs through the taps, and within each
  /// through the channels.
  void pack(const FilterBank& bank, int64_t group, int64_t panel, float* to) const;
  /// Calls `visit(channel, taps)` with each channel's [tap, width] matrix of one panel of a group's
  /// weights, which must have several taps.
  void for_each_channel(const FilterBank& bank, int64_t group, int64_t panel,
                        const std::function<void(int64_t, const float*)>& visit) const;
  /// Multiplies whole rows by all the panels.
  void multiply(const float* const* rows, int64_t row_count, const float* packed, float* output,
                int64_t output_stride) const;

 private:
  const Kernels& kernels_;
  int64_t k_size_;
  int64_t padded_columns_;
  Partition parts_;
};

PackedWeights allocate_weights(int64_t floats);
/// Points at `count` rows that lie `stride` apart.
void list_rows(const float* first, int64_t stride, int64_t count, const float** rows);

}  // namespace ingot::cpu
