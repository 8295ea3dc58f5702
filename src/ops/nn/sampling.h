// GridSample, RoiAlign, MaxRoiPool and Col2Im, in the terms of `formulas/sampling.h`.
#pragma once

#include "ops/formulas/sampling.h"
#include "ops/nn/window.h"

namespace ingot {

/// How an output of [items, channels, pixels...] is drawn from an input of [images, channels,
/// pixels...].
struct Sampling {
  formulas::SamplingRule rule;
  std::vector<WindowAxis> axes;
  /// The pixels of one image.
  Dim input_pixels;
  /// Which of the node's inputs are the site's `reals` and `integers`.
  std::optional<size_t> reals;
  std::optional<size_t> integers;

  /// Leaves the lists to the caller. Throws if the sizes are too large for the formulas.
  formulas::SamplingArgs args(int64_t images, const SymbolValues& symbols) const;
};

class SamplingOperator : public Operator {
 public:
  void reference(InputTensors inputs, OutputTensors outputs) const final;
  virtual Sampling sampling(const Shape& input, const Shape& output) const = 0;
};

/// For a pool of at most `most_sampled_axes` spatial axes.
Sampling sampling_of(const Pool& pool, const Shape& input);

}  // namespace ingot
