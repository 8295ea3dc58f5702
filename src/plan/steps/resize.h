// The step for Resize, and what its formulas need to know of one run.
#pragma once

#include "ops/nn/resize.h"
#include "plan/backend.h"
#include "plan/schedule/step.h"
#include "plan/steps/input_places.h"

namespace ingot {

/// [outer, height, width, inner], dense or as `as_spaced_image` allows, to the same with other
/// heights and widths, whose pixels are evenly spaced. The further inputs are the node's lists:
/// dense, and FP32 or int64.
struct ResizeDesc {
  const Resize* op;
  /// The entries of the lists that the height and the width stand for. A height may have none.
  std::array<std::optional<int>, 2> entries;
  /// For each entry, the node's sizes.
  Shape inputs;
  Shape outputs;
  InputPlaces lists;

  std::string name() const { return "resize"; }
};

formulas::ResizeLists resize_lists(const ResizeDesc& desc, const Binding& binding);
/// The taps of each position along the height (0) or the width (1).
int64_t resize_tap_count(const ResizeDesc& desc, size_t side, const SymbolValues& symbols);

}  // namespace ingot
