// One step in time of an RNN, GRU or LSTM. A warp takes one hidden unit of a few items.
//
// Config: Element, gates, resets_first, and only_resets for the pass that such a GRU needs
// beforehand.
#include "cuda/recurrent/params.cuh"

using Element = Config::Element;

constexpr int gates = Config::gates;
constexpr int items = stepwise_items;

INLINE float element_or_zero(const float* list, i64 index) {
  return list != nullptr ? list[index] : 0.0f;
}

/// Gives lane `i` of the warp the products with R of item `first_item + i`.
INLINE void multiply_states(const StepwiseParams& p, int direction, i64 first_item, i64 unit,
                            float (&from_state)[ingot::formulas::lstm_gates]) {
  const auto& run = p.run;
  const int member = threadIdx.x % warp_size;
  float sums[items][gates] = {};
#pragma unroll 4
  for (i64 k = member; k < run.hidden; k += warp_size) {
    float weights[gates];
#pragma unroll
    for (int gate = 0; gate < gates; ++gate) {
      weights[gate] =
          run.weights[((direction * gates + gate) * run.hidden + unit) * run.hidden + k];
    }
#pragma unroll
    for (int i = 0; i < items; ++i) {
      if (first_item + i >= run.batch) break;
      const i64 place = (direction * run.batch + first_item + i) * run.hidden + k;
      const float state = element_or_zero(p.old_state, place);
#pragma unroll
      for (int gate = 0; gate < gates; ++gate) {
        const bool is_reset = Config::resets_first && !Config::only_resets && gate == gates - 1;
        sums[i][gate] += weights[gate] * (is_reset ? p.reset_state[place] : state);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < items; ++i) {
#pragma unroll
    for (int gate = 0; gate < gates; ++gate) {
      const float total = reduce_lanes<warp_size>(sums[i][gate], Sum());
      if (member == i) from_state[gate] = total;
    }
  }
}

extern "C" __global__ void __launch_bounds__(128)
    stepwise(const __grid_constant__ StepwiseParams p) {
  const auto& run = p.run;
  const i64 warp = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / warp_size;
  const i64 unit = warp % run.hidden;
  const i64 first_item = warp / run.hidden * items;
  const int direction = blockIdx.y;
  ingot::formulas::Cell cell = p.cells[direction];
  cell.gates = gates;
  wait_for_previous_step();
  if (first_item >= run.batch) return;

  float from_state[ingot::formulas::lstm_gates] = {};
  multiply_states(p, direction, first_item, unit, from_state);
  const i64 item = first_item + threadIdx.x % warp_size;
  if (item >= first_item + items || item >= run.batch) return;
  if (!run.has_valid_length(item)) p.fault.raise(run.lengths[item], run.steps);

  const i64 place = (direction * run.batch + item) * run.hidden + unit;
  const i64 row = run.row(cell, direction, item, p.step);
  const bool is_active = p.step < run.length(item);
  float from_input[ingot::formulas::lstm_gates] = {};
#pragma unroll
  for (int gate = 0; gate < gates; ++gate) {
    if (!is_active) break;
    const i64 column = gate * run.hidden + unit;
    const i64 width = gates * run.hidden;
    from_input[gate] = widen(static_cast<const Element*>(run.from_input)[row * width + column]) +
                       element_or_zero(run.bias, 2 * direction * width + column);
    from_state[gate] += element_or_zero(run.bias, (2 * direction + 1) * width + column);
  }
  float state = element_or_zero(p.old_state, place);
  if (Config::only_resets) {
    p.reset_state[place] = state * cell.activate(0, from_input[1] + from_state[1]);
    return;
  }
  float peepholes[3];
#pragma unroll
  for (int gate = 0; gate < 3; ++gate) {
    peepholes[gate] = element_or_zero(run.peepholes, (direction * 3 + gate) * run.hidden + unit);
  }
  float memory = element_or_zero(p.old_memory, place);
  if (is_active) state = cell.advance(from_input, from_state, peepholes, state, memory);
  p.new_state[place] = state;
  run.memory[place] = memory;
  if (p.step >= run.steps) return;
  static_cast<Element*>(run.output)[row * run.hidden + unit] =
      Stored<Element>::narrow(is_active ? state : 0);
}
