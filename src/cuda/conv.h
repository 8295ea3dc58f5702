// What the convolution kernels share.
#pragma once

#include "cuda/program_source.h"

namespace ingot::cuda {

/// For the step's input as it is.
ConvParams conv_params(const Step& step, const Binding& binding);

/// The weights as [group][tap][channel][filter], or [filter][tap][channel], in `type`.
Tensor weights_by_tap(const ConvWork& conv, DataType type);
Tensor weights_by_filter(const ConvWork& conv, DataType type);

/// The type that the back end keeps the layer's activations in.
DataType activation_type(const ConvWork& conv, const Target& target);
/// Tensor cores read channels in runs of eight. Other inputs are first copied into that form.
bool needs_repacking(const ConvWork& conv, const Target& target);
bool suits_tensor_cores(const Step& step, const Target& target);

/// The convolution that the tensor cores see. Repacking also turns each block of pixels that a
/// stride steps over into channels of one pixel, which makes a three-channel stem a dense product.
struct TensorCoreView {
  TensorCoreView(const ConvWork& conv, const Target& target);

  bool is_pointwise() const { return axes[0].is_identity() && axes[1].is_identity(); }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel; }

  bool is_repacked;
  std::array<int64_t, 2> block{1, 1};
  std::array<WindowAxis, 2> axes;
  /// Of one group.
  int64_t channels;
};

class TensorCoreConv : public GpuKernel {
 public:
  size_t workspace_bytes(const SymbolValues& symbols) const override;
  Launch bind(const Binding& binding) const final;
  /// Blocks of `depth_block` by `padded_filters` halves for each group, with swizzled rows.
  std::optional<Packing> packing() const override;

 protected:
  /// The depth of the product is runs of `run_length` taps and channels, each padded to whole
  /// blocks. The derived kernel's own source must come last.
  TensorCoreConv(const Step& step, const TensorCoreView& view, int64_t run_length);

  virtual Launch bind_product(const Binding& binding, ConvParams params) const = 0;

  const ConvWork& conv_;
  TensorCoreView view_;

 private:
  Ints weight_offsets() const;
  Tensor pack_weights() const;

  int64_t run_length_;
};

}  // namespace ingot::cuda
