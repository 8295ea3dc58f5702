// The steps for convolutions and for GEMMs with weights. `lower_group.cpp` makes them.
#pragma once

#include <map>

#include "ops/nn/window.h"
#include "plan/schedule/program.h"
#include "plan/schedule/step.h"

namespace ingot {

/// Where an epilogue's operand lies if two strides cannot say it: the number of a row and that of a
/// filter are each taken apart into positions along some axes.
struct TileLayout {
  Strided rows;
  Strided filters;

  /// How many filters, up to `vector_elements`, are neighbours and aligned as the operand's start
  /// is.
  int64_t aligned_run() const;
  bool has_vectors() const { return aligned_run() == vector_elements; }
};

/// A convolution, or a GEMM with constant weights as a 1x1 convolution.
/// Input 0 is [batch, height, width, channels], and its pixels are evenly spaced unless the back
/// end `repacks_input`. Where it `needs_aligned_rows`, an image under a window may also be a crop.
/// The output is [pixels, filters] with contiguous rows. The other inputs feed the epilogue and
/// have that shape too; each either has a row stride of 0 or is dense.
struct ConvDesc {
  std::array<WindowAxis, 2> axes;
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t groups = 1;
  /// The weight of a filter, a channel of its group and a tap is at
  /// filter * filter_stride + channel * channel_stride + tap.
  const Value* weights = nullptr;
  int64_t filter_stride = 0;
  int64_t channel_stride = 0;
  /// An 8-bit layer has input 0 and its weights as quantised values: int8 or uint8 times int8, or
  /// FP8 times FP8. Its anchor's result is their plain sum as FP32, in which the padding holds this
  /// code. Its epilogue starts with a product with one input and a sum with another, both per
  /// filter.
  int padding = 0;
  Program epilogue;
  /// Only where the back end `generates_kernels`. The step's operand then gives just the start.
  std::map<size_t, TileLayout> input_layouts;
  std::optional<TileLayout> output_layout;
  /// The outermost axis of a three-dimensional convolution, whose input 0 is
  /// [batch, depth, height, width, channels].
  WindowAxis depth;
  /// Owns `weights` where lowering has rearranged them.
  std::shared_ptr<const Value> own_weights;
  /// The `BlockQuantizedMatMul` that has the weights, where the back end `takes_block_weights`.
  /// Then `weights` are only its scales.
  const Node* block_weights = nullptr;

  int64_t taps() const { return depth.kernel * axes[0].kernel * axes[1].kernel; }
  bool has_layouts() const { return !input_layouts.empty() || output_layout; }
  int64_t group_channels() const { return channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  bool is_pointwise() const {
    return depth.is_identity() && axes[0].is_identity() && axes[1].is_identity();
  }
  bool is_padded() const {
    return axes[0].pad_before != 0 || axes[0].pad_after != 0 || axes[1].pad_before != 0 ||
           axes[1].pad_after != 0 || depth.pad_before != 0 || depth.pad_after != 0;
  }
  bool is_depthwise() const { return groups > 1 && groups == channels && groups == filters; }

  std::string name() const;
  std::string parameters(const Step& step) const;
  double operations(const Step& step, const SymbolValues& symbols) const;
};

/// A depthwise convolution with the layer before it, the one after it, or both. Each link but the
/// first takes the whole result of the one before as its input 0, and nothing else reads that. Such
/// results have no buffer. The step has the links' other inputs, and the last one's output.
struct ChainDesc {
  std::vector<Step> links;

  std::string name() const { return "chain"; }
  std::string parameters(const Step& step) const;
  double operations(const Step& step, const SymbolValues& symbols) const;
};

/// The step's convolutions and linear layers.
std::span<const Step> layers_of(const Step& step);

/// An epilogue of the form clamp(result + bias + residual), which kernels handle in registers.
struct SimpleEpilogue {
  static std::optional<SimpleEpilogue> match(const Step& step);

  /// Positions among the step's inputs.
  std::optional<int> bias;
  std::optional<int> residual;
  std::optional<float> low;
  std::optional<float> high;
};

}  // namespace ingot
