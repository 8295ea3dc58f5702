// The recurrent operators.
#pragma once

#include "ops/formulas/cells.h"
#include "ops/operator.h"

namespace ingot {

/// RNN, GRU and LSTM.
class Recurrent final : public Operator {
 public:
  enum Input : size_t {
    sequence,
    input_weights,
    state_weights,
    bias,
    lengths,
    initial_state,
    initial_memory,
    peepholes,
    input_count,
  };

  Recurrent(AttributeReader& attributes, int gates);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  int64_t gates() const { return cells.front().gates; }
  int64_t directions() const { return std::ssize(cells); }

  /// One for each direction.
  std::vector<formulas::Cell> cells;
  bool is_batch_first;

 private:
  std::optional<int64_t> hidden_size_;
};

}  // namespace ingot
