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
    return advance(from_input, from_state, peepholes, state, memory,
                   [this](int which, Real x) { return activate(which, x); });
  }

  /// The same with `apply` in place of `activate`, for a kernel that has faster forms.
  template <class Real, class Apply>
  INGOT_FORMULA Real advance(const Real* from_input, const Real* from_state, const Real* peepholes,
                             Real state, Real& memory, const Apply& apply) const {
    const auto sum = [&](int gate) { return from_input[gate] + from_state[gate]; };
    if (gates == plain_gates) return apply(0, sum(0));
    if (gates == gru_gates) {
      const Real update = apply(0, sum(0));
      const Real reset = resets_first ? 1 : apply(0, sum(1));
      return (1 - update) * apply(1, from_input[2] + reset * from_state[2]) + update * state;
    }
    const Real input = apply(0, sum(0) + peepholes[0] * memory);
    const Real forget = couples_gates ? 1 - input : apply(0, sum(2) + peepholes[2] * memory);
    memory = forget * memory + input * apply(1, sum(3));
    return apply(0, sum(1) + peepholes[1] * memory) * apply(2, memory);
  }

  /// Where a sequence of this length is in a step. The padding after it is walked forwards.
  template <class Integer>
  INGOT_FORMULA Integer time_of(Integer step, Integer length) const {
    return runs_backwards && step < length ? length - 1 - step : step;
  }
};

/// One run of a `RecurrentDesc`. The optional inputs are null where the node lacks them.
struct Sequences {
  int64_t steps;
  int64_t batch;
  int64_t directions;
  int64_t hidden;
  /// In rows of `from_input` and of `output`.
  int64_t time_stride;
  int64_t item_stride;
  /// This and `output` are stored as the back end's activations are.
  const void* from_input;
  const float* weights;
  const float* bias;
  const int* lengths;
  const float* initial_state;
  const float* initial_memory;
  const float* peepholes;
  void* output;
  float* state;
  float* memory;

  INGOT_FORMULA bool has_valid_length(int64_t item) const {
    return lengths == nullptr || (lengths[item] >= 0 && lengths[item] <= steps);
  }
  INGOT_FORMULA int64_t length(int64_t item) const {
    return lengths != nullptr ? clamped<int64_t>(lengths[item], 0, steps) : steps;
  }
  INGOT_FORMULA int64_t row_at(int64_t time, int64_t item, int64_t direction) const {
    return time * time_stride + item * item_stride + direction;
  }
  /// The row of `from_input` and of `output` that an item is at in a step.
  INGOT_FORMULA int64_t row(const Cell& cell, int64_t direction, int64_t item, int64_t step) const {
    return row_at(cell.time_of(step, length(item)), item, direction);
  }
};

}  // namespace ingot::formulas
