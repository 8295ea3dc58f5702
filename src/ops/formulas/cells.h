// What one hidden unit of an RNN, GRU or LSTM does in one step.
#pragma once

#include "ops/formulas/basics.h"

namespace ingot::formulas {

struct Activation {
  enum class Kind {
    sigmoid,
    tanh,
    relu,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
  };

  Kind kind;
  float alpha;
  float beta;

  template <class Real>
  INGOT_FORMULA Real operator()(Real x) const {
    if (is_nan(x)) return x;
    switch (kind) {
      case Kind::sigmoid: return 1 / (1 + exp(-x));
      case Kind::tanh: return tanh(x);
      case Kind::relu: return x < 0 ? 0 : x;
      case Kind::affine: return alpha * x + beta;
      case Kind::leaky_relu: return x < 0 ? alpha * x : x;
      case Kind::thresholded_relu: return x < alpha ? 0 : x;
      case Kind::scaled_tanh: return alpha * tanh(beta * x);
      case Kind::hard_sigmoid: return clamped<Real>(alpha * x + beta, 0, 1);
      case Kind::elu: return x < 0 ? alpha * expm1(x) : x;
      case Kind::softsign: return x / (1 + fabs(x));
      default: return greater<Real>(x, 0) + log1p(exp(-fabs(x)));
    }
  }
};

/// A cell is named by its number of gates.
constexpr int plain_gates = 1;
constexpr int gru_gates = 3;
constexpr int lstm_gates = 4;

/// The cell of one direction.
struct Cell {
  int gates;
  bool runs_backwards;
  /// For an LSTM: whether the forget gate is one less the input gate.
  bool couples_gates;
  /// For a GRU: whether the reset gate acts on the state before its product with R.
  bool resets_first;
  /// Bounds each activation's input.
  float clip;
  /// ONNX's f, g and h.
  Activation activations[3];

  template <class Real>
  INGOT_FORMULA Real activate(int which, Real x) const {
    return activations[which](is_nan(x) ? x : clamped<Real>(x, -clip, clip));
  }

  /// Returns a unit's next state. For each gate, the sums come from the input and from the state,
  /// each with its bias. `peepholes` and `memory` are an LSTM's.
  template <class Real>
  INGOT_FORMULA Real advance(const Real* from_input, const Real* from_state, const Real* peepholes,
                             Real state, Real& memory) const {
    const auto sum = [&](int gate) { return from_input[gate] + from_state[gate]; };
    if (gates == plain_gates) return activate(0, sum(0));
    if (gates == gru_gates) {
      const Real update = activate(0, sum(0));
      const Real reset = resets_first ? 1 : activate(0, sum(1));
      return (1 - update) * activate(1, from_input[2] + reset * from_state[2]) + update * state;
    }
    const Real input = activate(0, sum(0) + peepholes[0] * memory);
    const Real forget = couples_gates ? 1 - input : activate(0, sum(2) + peepholes[2] * memory);
    memory = forget * memory + input * activate(1, sum(3));
    return activate(0, sum(1) + peepholes[1] * memory) * activate(2, memory);
  }
};

/// One run of a `RecurrentDesc`. The optional inputs are null where the node lacks them.
struct Sequences {
  int64_t steps;
  int64_t batch;
  int64_t directions;
  int64_t hidden;
  const float* from_input;
  const float* weights;
  const float* bias;
  const int* lengths;
  const float* initial_state;
  const float* initial_memory;
  const float* peepholes;
  float* output;
  float* state;
  float* memory;

  INGOT_FORMULA bool has_valid_length(int64_t item) const {
    return lengths == nullptr || (lengths[item] >= 0 && lengths[item] <= steps);
  }
  INGOT_FORMULA int64_t length(int64_t item) const {
    return lengths != nullptr ? clamped<int64_t>(lengths[item], 0, steps) : steps;
  }
  /// The row of `from_input` and of `output` that an item is at in a step.
  INGOT_FORMULA int64_t row(const Cell& cell, int64_t direction, int64_t item, int64_t step) const {
    const int64_t end = length(item);
    const int64_t time = cell.runs_backwards && step < end ? end - 1 - step : step;
    return (time * batch + item) * directions + direction;
  }
};

}  // namespace ingot::formulas
