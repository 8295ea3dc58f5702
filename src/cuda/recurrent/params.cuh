// Arguments and layouts of the recurrent kernels, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"
#include "ops/formulas/cells.h"

namespace ingot::cuda {

struct StepwiseParams {
  formulas::Sequences run;
  int64_t step;
  /// Those that the step starts from may be null, for zeros.
  const float* old_state;
  const float* old_memory;
  float* new_state;
  float* reset_state;
  formulas::Cell cells[2];
  Fault fault;
};

/// The items of the batch that share one read of the weights in a stepwise kernel.
constexpr int stepwise_items = 4;

struct PersistentParams {
  formulas::Sequences run;
  formulas::Cell cells[2];
  /// A job takes one slice of the batch through all steps in one direction.
  int jobs;
  /// For an exchange through L2: each job's counter, and its two buffers.
  unsigned* counters;
  char* pieces;
  Fault fault;
};

/// Gives each job's counter a cache line of its own.
constexpr int counter_stride = 32;

/// One mma.sync multiplies 16 units' weights with 8 items' states, over a chunk of 32 bytes of K.
constexpr int tile_units = 16;
constexpr int tile_items = 8;
constexpr int chunk_bytes = 32;
constexpr int fragment_bytes = tile_units * chunk_bytes;

enum class ExchangeKind { block, cluster, grid };

/// How a job is shared out. R is packed as [direction, tile of units, chunk, gate, fragment], and
/// the state lies as [chunk, item, 32 bytes], so each block's units are one contiguous piece.
struct PersistentLayout {
  ExchangeKind exchange;
  int gates;
  int hidden;
  int element_bytes;
  /// Of one slice of the batch.
  int items;
  int blocks;
  /// A block has a warp for each of its tiles of units and each split of K.
  int tiles;
  int splits;
  /// A warp keeps its first chunks of R in registers and the next in shared memory. It reads any
  /// others from L2 in every step.
  int register_chunks;
  int shared_chunks;
  /// For a grid whose blocks have one tile each, so that no two warps read the same state: whether
  /// they read it straight from L2, which leaves more shared memory for R.
  bool is_direct;

  constexpr int all_tiles() const { return (hidden + tile_units - 1) / tile_units; }
  constexpr int all_chunks() const {
    return all_tiles() * tile_units * element_bytes / chunk_bytes;
  }
  constexpr int warp_chunks() const { return (all_chunks() + splits - 1) / splits; }
  constexpr int streamed_chunks() const { return warp_chunks() - register_chunks - shared_chunks; }
  constexpr int units() const { return tiles * tile_units; }
  constexpr int warps() const { return tiles * splits; }
  constexpr int threads() const { return 32 * warps(); }
  /// How many items each thread updates its unit for.
  constexpr int thread_items() const { return (items * units() + threads() - 1) / threads(); }

  constexpr int piece_bytes() const { return units() * items * element_bytes; }
  /// What is read beyond the pieces stays zero.
  constexpr int state_bytes() const {
    const int read = splits * warp_chunks() * items * chunk_bytes;
    return read > blocks * piece_bytes() ? read : blocks * piece_bytes();
  }
  /// The splits' sums lie as [split, item, unit, gate], with a spare unit against bank conflicts.
  constexpr int padded_gates() const { return gates == 1 ? 1 : 4; }
  constexpr int sum_row_floats() const { return (units() + 1) * padded_gates(); }

  // Shared memory holds the exchange's buffers, the sums, and then weights.
  constexpr int sums_offset() const {
    constexpr int barrier_bytes = 16;
    if (is_direct) return 0;
    if (exchange != ExchangeKind::cluster) return state_bytes();
    return 2 * state_bytes() + piece_bytes() + barrier_bytes;
  }
  constexpr int weights_offset() const {
    return sums_offset() + splits * items * sum_row_floats() * 4;
  }
  constexpr int block_chunk_bytes() const { return warps() * gates * fragment_bytes; }
  constexpr int shared_bytes() const {
    return weights_offset() + shared_chunks * block_chunk_bytes();
  }
};

}  // namespace ingot::cuda
