// The step for the recurrence of an RNN, GRU or LSTM.
#pragma once

#include "ops/nn/recurrent.h"
#include "plan/backend.h"
#include "plan/schedule/step.h"
#include "plan/steps/input_places.h"

namespace ingot {

/// The steps in time of an RNN, GRU or LSTM. Input 0 is X times W, [time, batch, directions, gates
/// times hidden], and output 0 is [time, batch, directions, hidden]. These two are stored as
/// activations, and have the batch first if `is_batch_major`. The last state and the last memory
/// follow, each [directions, batch, hidden] as the first are, in FP32. All operands are dense.
struct RecurrentDesc {
  const Recurrent* op;
  /// R, if it is constant. Kernels then pack it, and it is not among the inputs.
  const Value* weights = nullptr;
  bool is_batch_major = false;
  InputPlaces inputs;

  std::string name() const { return "recurrent"; }
  bool may_fault() const { return true; }
  std::string parameters(const Step& step) const;
  double operations(const Step& step, const SymbolValues& symbols) const;
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 4); }
};

formulas::Sequences sequences_of(const Step& step, const Binding& binding);

}  // namespace ingot
