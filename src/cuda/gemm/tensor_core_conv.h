// What the convolutions on tensor cores share: their view of a layer, and its packed weights.
#pragma once

#include "cuda/gemm/block_weights.h"
#include "cuda/gemm/conv.h"
#include "cuda/gemm/tensor_cores.h"
#include "ops/nn/window.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {

/// The convolution that the tensor cores see. Narrow groups are merged into wider ones. Repacking
/// also turns each block of pixels that a stride steps over into channels of one pixel, which makes
/// a three-channel stem a dense GEMM.
struct TensorCoreView {
  /// Empty unless the step is a convolution that suits them.
  static std::optional<TensorCoreView> of(const Step& step, const Target& target);

  bool is_volume() const { return !depth.is_identity(); }
  bool is_pointwise() const {
    return !is_volume() && axes[0].is_identity() && axes[1].is_identity();
  }
  int64_t taps() const { return depth.kernel * axes[0].kernel * axes[1].kernel; }

  OperandTypes factors;
  bool is_repacked;
  WindowAxis depth;
  std::array<WindowAxis, 2> axes;
  int64_t groups;
  /// Of one group.
  int64_t channels;
  int64_t filters;
  std::array<int64_t, 2> block{1, 1};
  /// A block of very few channels also holds all the planes of a window.
  int64_t block_depth = 1;
};

/// K is runs of taps and channels, each padded to whole rows of shared
/// memory.
struct KLayout {
  KLayout(const TensorCoreView& view, int64_t taps_in_run, int64_t bytes_in_row)
      : run_length(taps_in_run * view.channels),
        row_bytes(bytes_in_row),
        row_elements(row_bytes / view.factors.bytes()),
        blocks(view.taps() / taps_in_run * ceil_div(run_length, row_elements)) {}
  /// With rows no wider than a run needs.
  static KLayout snug(const TensorCoreView& view, int64_t taps_in_run) {
    return {view, taps_in_run,
            swizzled_row_bytes(taps_in_run * view.channels * view.factors.bytes())};
  }

  int64_t run_length;
  int64_t row_bytes;
  int64_t row_elements;
  /// Rows for each filter.
  int64_t blocks;
};

class TensorCoreConv : public GpuKernel {
 public:
  size_t workspace_bytes(const SymbolValues& symbols) const final;
  bool can_run_concurrently() const final {
    return !view_.is_repacked && !expanded_ && !counts_arrivals();
  }
  Launch bind(const Binding& binding) const override;
  /// Swizzled rows, by group, block of K and filter.
  std::optional<Packing> packing() const override;

 protected:
  /// The derived kernel's own source must come last. `tile_filters` is for `widest_epilogue`.
  TensorCoreConv(const Step& step, const TensorCoreView& view, KLayout layout,
                 int64_t tile_filters = filter_group);

  /// What all the derived kernels are told: Input, is_volume, is_grouped and epilogue_width.
  Config shared_config() const;
  virtual Launch bind_gemm(const Binding& binding, ConvParams params) const = 0;
  /// In the layout of the layer's own, and in the type of the products.
  virtual Tensor source_weights() const;
  /// For split-K through the workspace.
  virtual int64_t partial_sum_bytes(const SymbolValues& /*symbols*/) const { return 0; }
  /// All kernels of a queue share the counters.
  virtual bool counts_arrivals() const { return false; }
  SplitKParams split_k_params(const Binding& binding, int64_t first_tile, int64_t parts) const;

  const ConvDesc& conv_;
  TensorCoreView view_;
  KLayout k_layout_;

 private:
  /// A weight of a filter. Channels count through all the groups that were merged.
  struct WeightPlace {
    /// Negative for a zero.
    int64_t channel = -1;
    int64_t tap = 0;
  };

  /// Of the repacked input, or of the expanded weights.
  int64_t prepared_bytes(const SymbolValues& symbols) const;
  Launch bind_layer(const Binding& binding) const;
  Launch bind_repacking(const Binding& binding, ConvParams source, const ConvParams& result) const;
  std::vector<WeightPlace> weight_places() const;
  template <class Element>
  Tensor pack_weights() const;

  int64_t epilogue_width_;
  std::optional<ExpandedWeights> expanded_;
};

}  // namespace ingot::cuda
