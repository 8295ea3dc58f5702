// All steps in time of an RNN, GRU or LSTM in one launch, with R kept on the chip.
//
// A group of blocks shares out the hidden units; see `PersistentLayout`. In each step the blocks
// exchange the state, the warps multiply it with their part of R on the tensor cores, and each
// thread adds up the splits' sums for its unit and updates it. Sums and cell states are FP32.
//
// Config: Element, resets_first, couples_gates, has_usual_activations.
// Generated: layout, Exchange, mma_sync.
#include "cuda/recurrent/exchange.cuh"

using Element = Config::Element;
using ingot::formulas::Cell;
using ingot::formulas::lstm_gates;
using ingot::formulas::Sequences;

constexpr int gates = layout.gates;
constexpr int item_tiles = layout.items / tile_items;
constexpr bool is_fp32 = sizeof(Element) == 4;

using Fragment = Packed<u32, 4>;

/// FP32 is multiplied as the sum of two TF32 numbers (3xTF32). Tensor cores ignore the low bits, so
/// a number stands for its own high part, and this gives the rest.
INLINE u32 low_part(u32 bits) {
  u32 high;
  // Volatile, or the weights' low parts would be kept too, in registers that there is no room for.
  asm volatile("and.b32 %0, %1, 0xFFFFE000;" : "=r"(high) : "r"(bits));
  return __float_as_uint(__uint_as_float(bits) - __uint_as_float(high));
}

INLINE void multiply_tile(float (&sums)[4], const Fragment& weights, const u32 (&state)[2]) {
  if constexpr (is_fp32) {
    const auto& high = weights.items;
    const u32 low[] = {low_part(high[0]), low_part(high[1]), low_part(high[2]), low_part(high[3])};
    const u32 low_state[] = {low_part(state[0]), low_part(state[1])};
    mma_sync(sums, low, state);
    mma_sync(sums, high, low_state);
  }
  mma_sync(sums, weights.items, state);
}

/// A warp's part of R: all gates of one tile of units, over one split of K.
class WarpWeights {
 public:
  INLINE WarpWeights(const void* packed, int direction, char* shared)
      : shared_(reinterpret_cast<Fragment*>(shared + layout.weights_offset()) + threadIdx.x),
        sums_(reinterpret_cast<float*>(shared + layout.sums_offset())) {
    const int tile = blockIdx.x % layout.blocks * layout.tiles + tile_in_block();
    const int first = split() * layout.warp_chunks();
    chunks_ = tile < layout.all_tiles() ? layout.all_chunks() - first : 0;
    const i64 chunk = i64(direction * layout.all_tiles() + tile) * layout.all_chunks() + first;
    packed_ = static_cast<const Fragment*>(packed) + chunk * gates * warp_size + lane();
#pragma unroll
    for (int i = 0; i < layout.register_chunks * gates; ++i) registers_[i] = fetch(i);
#pragma unroll 4
    for (int i = 0; i < layout.shared_chunks * gates; ++i) {
      shared_[i * layout.threads()] = fetch(layout.register_chunks * gates + i);
    }
  }

  /// Leaves the products for the gates from `First` to before `Last` in shared memory.
  template <int First, int Last>
  INLINE void multiply(const char* state) const {
    float sums[item_tiles][layout.padded_gates()][4] = {};
    const u32* words = reinterpret_cast<const u32*>(state + split() * layout.warp_chunks() *
                                                                layout.items * chunk_bytes);
    const auto add_chunk = [&](int chunk, auto fragment_of) {
      u32 states[item_tiles][2];
#pragma unroll
      for (int tile = 0; tile < item_tiles; ++tile) {
        const auto pair = load<2>(words + 2 * ((chunk * item_tiles + tile) * warp_size + lane()));
        states[tile][0] = pair[0];
        states[tile][1] = pair[1];
      }
#pragma unroll
      for (int gate = First; gate < Last; ++gate) {
        const Fragment weights = fragment_of(chunk * gates + gate);
#pragma unroll
        for (int tile = 0; tile < item_tiles; ++tile) {
          multiply_tile(sums[tile][gate], weights, states[tile]);
        }
      }
    };
    constexpr int first_shared = layout.register_chunks;
    constexpr int first_streamed = first_shared + layout.shared_chunks;
#pragma unroll
    for (int chunk = 0; chunk < first_shared; ++chunk) {
      add_chunk(chunk, [&](int i) { return registers_[i]; });
    }
#pragma unroll(layout.is_direct ? 16 / item_tiles : 2)
    for (int chunk = first_shared; chunk < first_streamed; ++chunk) {
      add_chunk(chunk,
                [&](int i) { return shared_[(i - first_shared * gates) * layout.threads()]; });
    }
#pragma unroll 2
    for (int chunk = first_streamed; chunk < layout.warp_chunks(); ++chunk) {
      add_chunk(chunk, [&](int i) { return fetch(i); });
    }
    store_sums(sums);
  }

 private:
  static INLINE int lane() { return threadIdx.x % warp_size; }
  static INLINE int tile_in_block() { return threadIdx.x / warp_size % layout.tiles; }
  static INLINE int split() { return threadIdx.x / warp_size / layout.tiles; }

  INLINE Fragment fetch(int fragment) const {
    return load_or_zero<4>(packed_[fragment * warp_size].items, fragment < chunks_ * gates);
  }

  INLINE void store_sums(const float (&sums)[item_tiles][layout.padded_gates()][4]) const {
#pragma unroll
    for (int tile = 0; tile < item_tiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int unit = tile_in_block() * tile_units + i / 2 * 8 + lane() / 4;
        const int item = tile * tile_items + lane() % 4 * 2 + i % 2;
        float of_gate[layout.padded_gates()];
#pragma unroll
        for (int gate = 0; gate < layout.padded_gates(); ++gate)
          of_gate[gate] = sums[tile][gate][i];
        const int row = split() * layout.items + item;
        store(sums_ + row * layout.sum_row_floats() + unit * layout.padded_gates(), of_gate);
      }
    }
    __syncthreads();
  }

  Fragment registers_[layout.register_chunks * gates];
  Fragment* shared_;
  float* sums_;
  const Fragment* packed_;
  /// How many of its chunks exist. The others are padding.
  int chunks_;
};

/// 1 / (1 + 2^x). tanh.approx would be shorter, but its error builds up in a cell that remembers.
INLINE float inverse_of_one_plus_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  x += 1;
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// The unit that a thread updates, for a few items of the slice. With so few warps every
/// instruction counts, and a step has no branches, so that the items' work overlaps. Padding is an
/// item of length 0, whose state stays zero.
class ThreadUnit {
 public:
  INLINE ThreadUnit(const PersistentParams& p, int direction, i64 first_item, const char* shared)
      : run_(p.run),
        cell_(p.cells[direction]),
        sums_(reinterpret_cast<const float*>(shared + layout.sums_offset())),
        first_state_((direction * run_.batch + first_item) * layout.hidden + unit()),
        count_(unit() < layout.hidden ? min(run_.batch - first_item, i64{layout.items}) : 0),
        input_stride_((cell_.runs_backwards ? -1 : 1) * run_.time_stride * input_width) {
    cell_.gates = gates;
    cell_.resets_first = Config::resets_first;
    cell_.couples_gates = Config::couples_gates;
    load_parameters(direction);
    for_each_item([&](Item& item, int place) {
      if (place >= count_) return;
      const i64 index = first_state_ + place * layout.hidden;
      if (!run_.has_valid_length(first_item + place)) {
        p.fault.raise(run_.lengths[first_item + place], run_.steps);
      }
      item.length = run_.length(first_item + place);
      item.first_row = run_.row_at(0, first_item + place, direction);
      item.source =
          static_cast<const Element*>(run_.from_input) + row(item, 0) * input_width + unit();
      if (run_.initial_state != nullptr) item.state = run_.initial_state[index];
      if (run_.initial_memory != nullptr) item.memory = run_.initial_memory[index];
    });
  }

  /// Loads X times W for `step`, a step ahead of its use, and fetches a later one into L2. The
  /// steps must come in order.
  INLINE void prefetch(int step) {
    constexpr int steps_ahead = 4;
    const int fetched_gate = unit() % tile_units;
    const i64 ahead = steps_ahead * input_stride_ + fetched_gate * layout.hidden;
    for_each_item([&](Item& item, int) {
#pragma unroll
      for (int gate = 0; gate < gates; ++gate) {
        item.from_input[gate] = widen(item.loaded[gate]) + bias_[gate];
        if (step < item.length) item.loaded[gate] = item.source[gate * layout.hidden];
      }
      if (fetched_gate < gates && step + steps_ahead < item.length)
        prefetch_to_l2(item.source + ahead);
      item.source += input_stride_;
    });
  }

  /// Writes this thread's share of the block's piece.
  template <bool IsReset>
  INLINE void write_piece(char* piece) {
    constexpr int chunk_units = chunk_bytes / sizeof(Element);
    for_each_item([&](const Item& item, int place) {
      const float state = IsReset && place < count_ ? item.state * item.reset : item.state;
      const int row = unit_in_block() / chunk_units * layout.items + place;
      reinterpret_cast<Element*>(piece)[row * chunk_units + unit_in_block() % chunk_units] =
          Stored<Element>::narrow(state);
    });
  }

  /// For a GRU that resets first: keeps the update gate's sum, and opens the reset gate.
  INLINE void open_gates() {
    for_each_item([&](Item& item, int place) {
      float from_state[lstm_gates] = {};
      add_splits(place, from_state);
      item.update_sum = from_state[0];
      item.reset = activate(0, item.from_input[1] + from_state[1]);
    });
  }

  INLINE void advance(int step) {
    for_each_item([&](Item& item, int place) {
      float from_state[lstm_gates] = {};
      add_splits(place, from_state);
      if (Config::resets_first) from_state[0] = item.update_sum;
      float memory = item.memory;
      const float state = cell_.advance(item.from_input, from_state, peepholes_, item.state, memory,
                                        [&](int which, float x) { return activate(which, x); });
      item.state = step < item.length ? state : item.state;
      item.memory = step < item.length ? memory : item.memory;
    });
  }

  INLINE void write_output(int step) {
    Element* output = static_cast<Element*>(run_.output) + unit();
    for_each_item([&](const Item& item, int place) {
      Element* to = output + row(item, step) * layout.hidden;
      if (place < count_) *to = Stored<Element>::narrow(step < item.length ? item.state : 0);
    });
  }

  INLINE void write_last_state() {
    for_each_item([&](const Item& item, int place) {
      if (place >= count_) return;
      run_.state[first_state_ + place * layout.hidden] = item.state;
      run_.memory[first_state_ + place * layout.hidden] = item.memory;
    });
  }

 private:
  static constexpr int input_width = gates * layout.hidden;

  struct Item {
    float state;
    float memory;
    float update_sum;
    float reset;
    int length;
    int first_row;
    /// Of the next step to load.
    const Element* source;
    Element loaded[lstm_gates];
    /// With the bias.
    float from_input[lstm_gates];
  };

  static INLINE int unit_in_block() { return threadIdx.x % layout.units(); }
  static INLINE int unit() { return blockIdx.x % layout.blocks * layout.units() + unit_in_block(); }

  /// Calls `action` with each of the thread's items, and its place in the slice.
  template <class Action>
  INLINE void for_each_item(Action action) {
    constexpr int places_apart = layout.threads() / layout.units();
#pragma unroll
    for (int i = 0; i < layout.thread_items(); ++i) {
      const int place = i * places_apart + threadIdx.x / layout.units();
      if ((i + 1) * places_apart <= layout.items || place < layout.items) action(items_[i], place);
    }
  }

  /// R's bias joins W's, except where a GRU's reset gate acts on it.
  INLINE void load_parameters(int direction) {
    const auto parameter = [&](const float* list, int row) {
      return list != nullptr && unit() < layout.hidden ? list[row * layout.hidden + unit()] : 0.0f;
    };
#pragma unroll
    for (int gate = 0; gate < gates; ++gate) {
      const float of_state = parameter(run_.bias, (2 * direction + 1) * gates + gate);
      const bool stays_apart = gates == ingot::formulas::gru_gates && gate == gates - 1;
      bias_[gate] =
          parameter(run_.bias, 2 * direction * gates + gate) + (stays_apart ? 0 : of_state);
      if (stays_apart) last_state_bias_ = of_state;
      if (gate < 3) peepholes_[gate] = parameter(run_.peepholes, 3 * direction + gate);
    }
  }

  INLINE i64 row(const Item& item, int step) const {
    return item.first_row + cell_.time_of(step, item.length) * int(run_.time_stride);
  }

  INLINE void add_splits(int place, float (&from_state)[lstm_gates]) const {
#pragma unroll
    for (int split = 0; split < layout.splits; ++split) {
      const float* row = sums_ + (split * layout.items + place) * layout.sum_row_floats();
      const auto sums = load<layout.padded_gates()>(row + unit_in_block() * layout.padded_gates());
#pragma unroll
      for (int gate = 0; gate < gates; ++gate) {
        from_state[gate] = split == 0 ? sums[gate] : from_state[gate] + sums[gate];
      }
    }
    if (gates == ingot::formulas::gru_gates) from_state[gates - 1] += last_state_bias_;
  }

  INLINE float activate(int which, float x) const {
    constexpr float log2_e = 1.44269504f;
    if (!Config::has_usual_activations) return cell_.activate(which, x);
    if (which == 0 && gates > 1) return inverse_of_one_plus_exp2(-log2_e * x);
    return is_fp32 ? tanhf(x) : 1 - 2 * inverse_of_one_plus_exp2(2 * log2_e * x);
  }

  const Sequences& run_;
  Cell cell_;
  const float* sums_;
  i64 first_state_;
  /// How many items of the slice exist for this unit.
  int count_;
  i64 input_stride_;
  float bias_[lstm_gates] = {};
  float last_state_bias_ = 0;
  float peepholes_[3] = {};
  Item items_[layout.thread_items()] = {};
};

INLINE void run_job(const PersistentParams& p, int job, Exchange& exchange, char* shared) {
  const int directions = p.run.directions;
  const int steps = p.run.steps;
  const WarpWeights weights(p.run.weights, job % directions, shared);
  wait_for_previous_step();
  ThreadUnit unit(p, job % directions, i64(job / directions) * layout.items, shared);
  exchange.start(job);
  unit.prefetch(0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    unit.write_piece<false>(exchange.outgoing());
    exchange.send();
    // Global memory is touched while the pieces are under way.
    unit.prefetch(step + 1);
    if (step > 0) unit.write_output(step - 1);
    if constexpr (Config::resets_first) {
      weights.multiply<0, gates - 1>(exchange.receive());
      unit.open_gates();
      unit.write_piece<true>(exchange.outgoing());
      exchange.send();
      weights.multiply<gates - 1, gates>(exchange.receive());
    } else {
      weights.multiply<0, gates>(exchange.receive());
    }
    unit.advance(step);
  }
  if (steps > 0) unit.write_output(steps - 1);
  unit.write_last_state();
}

extern "C" __global__ void __launch_bounds__(layout.threads(), 1)
    persistent(const __grid_constant__ PersistentParams p) {
  extern __shared__ __align__(128) char shared[];
  __builtin_assume(threadIdx.x < layout.threads());
  for (int i = threadIdx.x; i < layout.sums_offset() / 16; i += layout.threads()) {
    reinterpret_cast<Fragment*>(shared)[i] = {};
  }
  __syncthreads();
  Exchange exchange(shared, p);
#pragma unroll 1
  for (int job = blockIdx.x / layout.blocks; job < p.jobs; job += gridDim.x / layout.blocks) {
    run_job(p, job, exchange, shared);
  }
  exchange.finish();
}
