// The step for the recurrence of an RNN, GRU or LSTM.
#pragma once

#include "ops/nn/recurrent.h"
#include "plan/backend.h"
#include "plan/schedule/step.h"
#include "plan/steps/input_places.h"

namespace ingot {

/// The steps in time of an RNN, GRU or LSTM. Input 0 is X times W, [time, batch, directions, gates
/// times hidden]. The outputs are [time, batch, directions, hidden], then the last state and the
/// last memory, each [directions, batch, hidden] as the first are. All are dense, and FP32 or
/// int32.
struct RecurrentDesc {
  const Recurrent* op;
  /// R, if it is constant. Kernels then pack it, and it is not among the inputs.
  const Value* weights = nullptr;
  InputPlaces inputs;

  std::string name() const { return "recurrent"; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 4); }
};

formulas::Sequences sequences_of(const Step& step, const Binding& binding);

}  // namespace ingot
