// Attention as a recurrence over a state matrix for each head.
#include <cmath>

#include "ops/operator.h"

namespace ingot {
namespace {

class LinearAttention final : public Operator {
 public:
  explicit LinearAttention(AttributeReader& attributes)
      : query_heads_(attributes.take_required<int64_t>("q_num_heads")),
        key_heads_(attributes.take_required<int64_t>("kv_num_heads")),
        state_heads_(attributes.take_int("v_num_heads", 0)),
        scale_(attributes.take_float("scale", 0)) {
    attributes.take<int64_t>("chunk_size");  // A hint, which does not change results.
    const size_t rule =
        attributes.take_choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    decays_ = rule < 2;
    corrects_ = rule % 2 == 0;
    if (state_heads_ == 0) state_heads_ = key_heads_;
    if (query_heads_ < 1 || key_heads_ < 1 || state_heads_ < 1 || query_heads_ % key_heads_ != 0 ||
        state_heads_ % key_heads_ != 0 || std::min(query_heads_, state_heads_) != key_heads_) {
      fail("{} query heads, {} key heads and {} value heads do not fit together", query_heads_,
           key_heads_, state_heads_);
    }
  }

  void infer(Inference& inference) const override {
    const InputInfos& inputs = inference.inputs;
    inference.require_floating(0);
    if (inputs.has(decay_input) != decays_ || inputs.has(beta_input) != corrects_) {
      fail("decay and beta must be given exactly where update_rule uses them");
    }
    for (const size_t i : {size_t{0}, size_t{1}, size_t{2}, decay_input, beta_input}) {
      if (!inputs.has(i)) continue;
      inference.require_same_type(0, i);
      if (inputs[i].rank() != 3) fail("input {} must have 3 axes, but is {}", i, inputs[i].shape);
    }
    const Dim batch = inputs[0].shape[0];
    const Dim length = inputs[0].shape[1];
    const Dim depth = floor_div(inputs[0].shape[2], query_heads_);
    const Dim width = floor_div(inputs[2].shape[2], state_heads_);
    const Shape state{batch, state_heads_, depth, width};
    const auto require = [&](size_t input, const Shape& wanted) {
      inference.require_shape(input, wanted, text("input {}", input));
    };
    require(0, {batch, length, depth * query_heads_});
    require(1, {batch, length, depth * key_heads_});
    require(2, {batch, length, width * state_heads_});
    if (inputs.has(state_input)) require(state_input, state);
    if (decays_) {
      const bool is_per_head = inputs[decay_input].shape[2] == state_heads_;
      require(decay_input, {batch, length, is_per_head ? state_heads_ : depth * state_heads_});
    }
    if (corrects_) {
      require(beta_input, {batch, length, inputs[beta_input].shape[2] == 1 ? 1 : state_heads_});
    }
    const DataType state_type = inputs[inputs.has(state_input) ? state_input : 0].type;
    inference.add_output(inputs[0].type, {batch, length, width * output_heads()});
    if (inference.output_count > 1) inference.add_output(state_type, state);
    if (inference.output_count > 2) {
      inference.add_output(state_type, {batch, length, state_heads_, depth, width});
    }
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Ints& shape = inputs[0].shape();
    State state{.depth = shape[2] / query_heads_, .width = inputs[2].shape()[2] / state_heads_};
    const int64_t cells = state.depth * state.width;
    state.cells.resize(cells);
    const bool has_past = inputs.size() > state_input && is_present(inputs[state_input]);
    const auto store = [&](size_t output, int64_t matrix) {
      for (int64_t i = 0; output < outputs.size() && i < cells; ++i) {
        set_real(outputs[output], matrix * cells + i, state.cells[i]);
      }
    };
    for (Position at({shape[0], state_heads_}); at.is_valid(); at.advance()) {
      for (int64_t i = 0; i < cells; ++i) {
        state.cells[i] = has_past ? real_at(inputs[state_input], at.flat() * cells + i) : 0;
      }
      for (int64_t token = at[0] * shape[1]; token < (at[0] + 1) * shape[1]; ++token) {
        update(state, inputs, token, at[1]);
        answer(state, inputs[0], token, at[1], outputs[0]);
        store(2, token * state_heads_ + at[1]);
      }
      store(1, at.flat());
    }
  }

 private:
  static constexpr size_t state_input = 3;
  static constexpr size_t decay_input = 4;
  static constexpr size_t beta_input = 5;

  struct State {
    /// The product of the matrix with the `index`th vector of `vectors`.
    std::vector<double> read(const Tensor& vectors, int64_t index) const {
      std::vector<double> sums(width);
      for (int64_t i = 0; i < depth; ++i) {
        const double factor = real_at(vectors, index * depth + i);
        for (int64_t j = 0; j < width; ++j) sums[j] += factor * cells[i * width + j];
      }
      return sums;
    }

    int64_t depth;
    int64_t width;
    std::vector<double> cells;
  };

  int64_t output_heads() const { return std::max(query_heads_, state_heads_); }

  void update(State& state, InputTensors inputs, int64_t token, int64_t head) const {
    const int64_t slot = token * state_heads_ + head;
    for (int64_t i = 0; decays_ && i < state.depth; ++i) {
      const Tensor& decay = inputs[decay_input];
      const bool is_per_head = decay.shape()[2] == state_heads_;
      const double factor = std::exp(real_at(decay, is_per_head ? slot : slot * state.depth + i));
      for (int64_t j = 0; j < state.width; ++j) state.cells[i * state.width + j] *= factor;
    }
    const int64_t key = slot / (state_heads_ / key_heads_);
    std::vector<double> change(state.width);
    double rate = 1;
    if (corrects_) {
      change = state.read(inputs[1], key);
      rate = real_at(inputs[beta_input], inputs[beta_input].shape()[2] == 1 ? token : slot);
    }
    for (int64_t j = 0; j < state.width; ++j) {
      change[j] = rate * (real_at(inputs[2], slot * state.width + j) - change[j]);
    }
    for (int64_t i = 0; i < state.depth; ++i) {
      const double factor = real_at(inputs[1], key * state.depth + i);
      for (int64_t j = 0; j < state.width; ++j)
        state.cells[i * state.width + j] += factor * change[j];
    }
  }

  void answer(const State& state, const Tensor& queries, int64_t token, int64_t head,
              Tensor& output) const {
    const double scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<double>(state.depth));
    const int64_t readers = output_heads() / state_heads_;
    const int64_t first = token * output_heads() + head * readers;
    for (int64_t slot = first; slot < first + readers; ++slot) {
      const std::vector<double> sums = state.read(queries, slot / (output_heads() / query_heads_));
      for (int64_t j = 0; j < state.width; ++j) {
        set_real(output, slot * state.width + j, scale * sums[j]);
      }
    }
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t state_heads_;
  float scale_;
  bool decays_;
  bool corrects_;
};

const Registered<OperatorEntry> linear_attention_operators{
    operator_entry<LinearAttention>("LinearAttention", 3, 6)};

}  // namespace
}  // namespace ingot
