// The step for non-maximum suppression (NMS).
#pragma once

#include "ops/tensor/selection.h"
#include "plan/backend.h"
#include "plan/schedule/step.h"
#include "plan/steps/input_places.h"

namespace ingot {

/// The node's inputs: dense, and FP32 or int64. The outputs are [capacity, 3], and the number of
/// those rows that were filled.
struct NmsDesc {
  const NonMaxSuppression* op;
  InputPlaces inputs;

  std::string name() const { return "suppress"; }
};

formulas::Detections detections_of(const Step& step, const Binding& binding);

}  // namespace ingot
