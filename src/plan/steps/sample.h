// The step for operators that make each output pixel from some pixels of an image.
#pragma once

#include "ops/nn/sampling.h"
#include "plan/backend.h"
#include "plan/schedule/step.h"
#include "plan/steps/input_places.h"

namespace ingot {

/// Dense [images, pixels, channels] to dense [items, pixels, channels]. A second output takes
/// MaxPool's indices. The further inputs are the sampling's lists: dense, and FP32 or int64.
struct SampleDesc {
  std::shared_ptr<const Sampling> sampling;
  InputPlaces lists;

  std::string name() const { return "sample"; }
  bool may_fault() const { return true; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 3); }
};

formulas::SamplingArgs sampling_args(const Step& step, const Binding& binding);

}  // namespace ingot
