#include "ops/nn/recurrent.h"

#include <algorithm>
#include <cctype>

namespace ingot {
namespace {

using formulas::Activation;
using formulas::Cell;

struct ActivationForm {
  const char* name;
  Activation defaults;
  /// 1 for alpha, and 2 for beta too.
  int parameters = 0;
};

constexpr ActivationForm activation_forms[] = {
    {"Sigmoid", {Activation::Kind::sigmoid}},
    {"Tanh", {Activation::Kind::tanh}},
    {"Relu", {Activation::Kind::relu}},
    {"Affine", {Activation::Kind::affine, 1, 0}, 2},
    {"LeakyRelu", {Activation::Kind::leaky_relu, 0.01F}, 1},
    {"ThresholdedRelu", {Activation::Kind::thresholded_relu, 1}, 1},
    {"ScaledTanh", {Activation::Kind::scaled_tanh, 1, 1}, 2},
    {"HardSigmoid", {Activation::Kind::hard_sigmoid, 0.2F, 0.5F}, 2},
    {"Elu", {Activation::Kind::elu, 1}, 1},
    {"Softsign", {Activation::Kind::softsign}},
    {"Softplus", {Activation::Kind::softplus}},
};

/// Exporters differ in how they capitalise the names.
const ActivationForm& form_called(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const ActivationForm& form : activation_forms) {
    if (std::ranges::equal(name, std::string_view(form.name), {}, lower, lower)) return form;
  }
  fail("there is no activation called {}", in_quotes(name));
}

void read_activations(AttributeReader& attributes, std::vector<Cell>& cells) {
  const int gates = cells.front().gates;
  const size_t each = std::max(gates - 1, 1);
  const auto names = attributes.take<std::vector<std::string>>("activations");
  // RNN's default names two, whatever the direction.
  const bool is_default_pair = names && gates == formulas::plain_gates && names->size() == 2;
  if (names && names->size() != each * cells.size() && !is_default_pair) {
    fail("it has {} activations, but needs {}", names->size(), each * cells.size());
  }
  const auto list = [&](const char* name) {
    return attributes.take<std::vector<float>>(name).value_or(std::vector<float>());
  };
  const std::vector<float> alphas = list("activation_alpha");
  const std::vector<float> betas = list("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  for (size_t i = 0; i < each * cells.size(); ++i) {
    const char* usual = i % each == 0 && gates != formulas::plain_gates ? "Sigmoid" : "Tanh";
    const ActivationForm& form = form_called(names ? (*names)[i] : usual);
    Activation& activation = cells[i / each].activations[i % each] = form.defaults;
    if (form.parameters > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (form.parameters > 1 && beta != betas.end()) activation.beta = *beta++;
  }
}

/// One direction's pass over one item of the batch.
class ReferencePass {
 public:
  ReferencePass(const Recurrent& op, InputTensors inputs, int64_t direction, int64_t item)
      : op_(op),
        cell_(op.cells[direction]),
        inputs_(inputs),
        direction_(direction),
        item_(item),
        steps_(inputs[0].shape()[op.is_batch_first ? 1 : 0]),
        batch_(inputs[0].shape()[op.is_batch_first ? 0 : 1]),
        hidden_(inputs[Recurrent::state_weights].shape()[2]) {}

  void run(OutputTensors outputs) {
    const int64_t length =
        has(Recurrent::lengths) ? integer_at(inputs_[Recurrent::lengths], item_) : steps_;
    if (length < 0 || length > steps_) {
      fail("a sequence length of {} is out of range for {} steps", length, steps_);
    }
    const int64_t directions = op_.directions();
    const int64_t first = hidden_ * (op_.is_batch_first ? item_ * directions + direction_
                                                        : direction_ * batch_ + item_);
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      state_.push_back(at(Recurrent::initial_state, first + unit));
      memory_.push_back(at(Recurrent::initial_memory, first + unit));
    }
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t time = cell_.runs_backwards && step < length ? length - 1 - step : step;
      if (step < length) advance(time);
      const int64_t row = op_.is_batch_first ? (item_ * steps_ + time) * directions + direction_
                                             : (time * directions + direction_) * batch_ + item_;
      for (int64_t unit = 0; unit < hidden_; ++unit) {
        set_real(outputs[0], row * hidden_ + unit, step < length ? state_[unit] : 0);
      }
    }
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      if (outputs.size() > 1) set_real(outputs[1], first + unit, state_[unit]);
      if (outputs.size() > 2) set_real(outputs[2], first + unit, memory_[unit]);
    }
  }

 private:
  using Vector = std::vector<double>;

  bool has(size_t input) const { return input < inputs_.size() && is_present(inputs_[input]); }
  double at(size_t input, int64_t index) const {
    return has(input) ? real_at(inputs_[input], index) : 0;
  }

  /// One row of W or R times `x`, plus its bias.
  double sum(Recurrent::Input weights, int64_t gate, int64_t unit, const Vector& x) const {
    const int64_t rows = cell_.gates * hidden_;
    const int64_t row = gate * hidden_ + unit;
    const int64_t half = weights == Recurrent::input_weights ? 0 : 1;
    double total = at(Recurrent::bias, (2 * direction_ + half) * rows + row);
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      total += x[i] * at(weights, (direction_ * rows + row) * std::ssize(x) + i);
    }
    return total;
  }

  void advance(int64_t time) {
    Vector x(inputs_[0].shape()[2]);
    const int64_t row = op_.is_batch_first ? item_ * steps_ + time : time * batch_ + item_;
    for (int64_t i = 0; i < std::ssize(x); ++i) x[i] = at(0, row * std::ssize(x) + i);
    const Vector before = state_;
    Vector for_last_gate = state_;
    for (int64_t unit = 0; cell_.resets_first && unit < hidden_; ++unit) {
      for_last_gate[unit] *= cell_.activate(0, sum(Recurrent::input_weights, 1, unit, x) +
                                                   sum(Recurrent::state_weights, 1, unit, before));
    }
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      double from_input[formulas::lstm_gates]{};
      double from_state[formulas::lstm_gates]{};
      double peepholes[3];
      for (int gate = 0; gate < cell_.gates; ++gate) {
        from_input[gate] = sum(Recurrent::input_weights, gate, unit, x);
        from_state[gate] = sum(Recurrent::state_weights, gate, unit,
                               gate + 1 == cell_.gates ? for_last_gate : before);
      }
      for (int gate = 0; gate < 3; ++gate) {
        peepholes[gate] = at(Recurrent::peepholes, (direction_ * 3 + gate) * hidden_ + unit);
      }
      state_[unit] = cell_.advance(from_input, from_state, peepholes, before[unit], memory_[unit]);
    }
  }

  const Recurrent& op_;
  const Cell& cell_;
  InputTensors inputs_;
  int64_t direction_;
  int64_t item_;
  int64_t steps_;
  int64_t batch_;
  int64_t hidden_;
  Vector state_;
  Vector memory_;
};

}  // namespace

Recurrent::Recurrent(AttributeReader& attributes, int gates)
    : is_batch_first(attributes.take_flag("layout", false)),
      hidden_size_(attributes.take<int64_t>("hidden_size")) {
  Cell cell{.gates = gates,
            .clip = attributes.take_float("clip", std::numeric_limits<float>::infinity())};
  if (!(cell.clip >= 0)) fail("clip is {}, but must not be negative", cell.clip);
  cell.couples_gates = gates == formulas::lstm_gates && attributes.take_int("input_forget", 0) != 0;
  cell.resets_first =
      gates == formulas::gru_gates && attributes.take_int("linear_before_reset", 0) == 0;
  const size_t direction =
      attributes.take_choice("direction", {"forward", "reverse", "bidirectional"});
  if (direction != 1) cells.push_back(cell);
  cell.runs_backwards = true;
  if (direction != 0) cells.push_back(cell);
  read_activations(attributes, cells);
}

void Recurrent::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  const Shape& x = inputs[sequence].shape;
  inference.require_floating(sequence);
  if (x.size() != 3 || inputs[state_weights].rank() != 3) {
    fail("X {} and R {} must have 3 axes", x, inputs[state_weights].shape);
  }
  const Dim& steps = x[is_batch_first ? 1 : 0];
  const Dim& batch = x[is_batch_first ? 0 : 1];
  const Dim hidden = hidden_size_ ? *hidden_size_ : inputs[state_weights].shape[2];
  const Dim rows = hidden * gates();
  const Dim ways = directions();
  const Shape state = is_batch_first ? Shape{batch, ways, hidden} : Shape{ways, batch, hidden};
  const std::pair<const char*, Shape> forms[input_count] = {
      {"X", x},
      {"W", {ways, rows, x[2]}},
      {"R", {ways, rows, hidden}},
      {"B", {ways, rows * 2}},
      {"sequence_lens", {batch}},
      {"initial_h", state},
      {"initial_c", state},
      {"P", {ways, hidden * 3}},
  };
  for (size_t i = 0; i < input_count; ++i) {
    if (!inputs.has(i)) continue;
    const auto& [name, wanted] = forms[i];
    if (i != lengths) inference.require_same_type(sequence, i);
    if (i == lengths && inputs[i].type != DataType::int32) {
      fail("sequence_lens must be int32, but is {}", inputs[i].type);
    }
    inference.require_shape(i, wanted, name);
  }
  const DataType type = inputs[sequence].type;
  inference.add_output(
      type, is_batch_first ? Shape{batch, steps, ways, hidden} : Shape{steps, ways, batch, hidden});
  const size_t most_outputs = gates() == formulas::lstm_gates ? 3 : 2;
  for (size_t i = 1; i < std::min(inference.output_count, most_outputs); ++i) {
    inference.add_output(type, state);
  }
}

void Recurrent::reference(InputTensors inputs, OutputTensors outputs) const {
  const int64_t batch = inputs[sequence].shape()[is_batch_first ? 0 : 1];
  for (Position at({directions(), batch}); at.is_valid(); at.advance()) {
    ReferencePass(*this, inputs, at[0], at[1]).run(outputs);
  }
}

namespace {

const Registered<OperatorEntry> recurrent_operators{
    operator_entry<Recurrent>("GRU", 3, 6, formulas::gru_gates),
    operator_entry<Recurrent>("LSTM", 3, 8, formulas::lstm_gates),
    operator_entry<Recurrent>("RNN", 3, 6, formulas::plain_gates),
};

}  // namespace
}  // namespace ingot
