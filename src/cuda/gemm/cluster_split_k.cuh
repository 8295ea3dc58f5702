// Adds up the parts of a GEMM's K within a cluster, through its blocks' shared memory.
#pragma once

#include "cuda/gemm/hopper.cuh"
#include "cuda/gemm/tile_epilogue.cuh"

/// The first `Threads` of each of `Parts` blocks hold sums as for a `TileEpilogue`. Each block
/// finishes a part of the tile's runs, and adds the others' sums in a fixed order, so the result is
/// the same in every run.
template <int Parts, int Threads, int Blocks, int Groups>
class ClusterEpilogue {
 public:
  /// What the block's barrier must expect.
  static INLINE u32 arriving_bytes(int rank) {
    return Parts * own_runs(rank) * run_length * sizeof(float);
  }

  /// `row_of(thread, index)` is one of a thread's rows, or negative where there is none.
  template <class RowOf>
  INLINE ClusterEpilogue(const Epilogue& epilogue, u32 rank, RowOf row_of, int first_filter,
                         int end_filter)
      : epilogue_(epilogue), rank_(rank), end_filter_(end_filter) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      // Runs are numbered by group, then by a thread's rows, then by thread.
      const u32 run = rank * part_runs + pass * Threads + threadIdx.x;
      const u32 thread = run % Threads;
      row_[pass] = row_of(thread, run / Threads % thread_rows);
      filter_[pass] = first_filter + run / (Threads * thread_rows) * filter_group +
                      thread % 4 * Config::epilogue_width;
      if (!has_whole_runs || !is_mine(pass)) continue;
      columns_[pass] = epilogue.load_columns<run_length>(filter_[pass]);
      cells_[pass] = epilogue.load_cells<run_length>(row_[pass], filter_[pass]);
    }
  }

  /// `memory` has room for `arriving_bytes(0)`.
  INLINE void finish(const Accumulator (&sums)[Blocks][Groups * 16], const char* memory,
                     Barrier arrived) const {
    send(sums, shared_address(memory), arrived);
    arrived.wait(0);
    const auto* partial_sums = reinterpret_cast<const float4*>(memory);
    OverflowWatch watch;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (!is_mine(pass)) continue;
      float run[run_length] = {};
#pragma unroll
      for (int slab = 0; slab < 2 * Parts; ++slab) {
        const float4 part = partial_sums[slab * part_runs + pass * Threads + threadIdx.x];
        float* total = run + slab % 2 * 4;
        total[0] += part.x;
        total[1] += part.y;
        total[2] += part.z;
        total[3] += part.w;
      }
      if constexpr (has_whole_runs) {
        epilogue_.finish(run, columns_[pass], cells_[pass], row_[pass], filter_[pass], true, watch);
      } else {
        RunInParts(epilogue_, filter_[pass], end_filter_).finish(run, row_[pass], watch);
      }
    }
    watch.report(epilogue_.fault);
  }

 private:
  static constexpr int thread_rows = 2 * Blocks;
  static constexpr int all_runs = Groups * thread_rows * Threads;
  static constexpr int part_runs = ceil_div(all_runs, Parts);
  static constexpr int passes = ceil_div(part_runs, Threads);

  static INLINE int own_runs(int rank) {
    return all_runs % Parts == 0 ? part_runs : max(min(all_runs - rank * part_runs, part_runs), 0);
  }

  INLINE bool is_mine(int pass) const {
    return pass * Threads + threadIdx.x < own_runs(rank_) && row_[pass] >= 0 &&
           filter_[pass] < end_filter_;
  }

  /// The receiver holds two slabs for each sender: the first halves of its runs, and the second.
  INLINE void send(const Accumulator (&sums)[Blocks][Groups * 16], u32 to, Barrier arrived) const {
#pragma unroll
    for (int i = 0; i < Groups * thread_rows; ++i) {
      float values[run_length];
      gather_run(sums, i % thread_rows, i / thread_rows, values);
      const u32 run = i * Threads + threadIdx.x;
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const u32 slot = (2 * rank_ + side) * part_runs + run % part_runs;
        send_to_block(run / part_runs, to + 16 * slot, values + 4 * side, arrived);
      }
    }
  }

  const Epilogue& epilogue_;
  u32 rank_;
  int end_filter_;
  int row_[passes];
  int filter_[passes];
  Epilogue::Columns<run_length> columns_[passes];
  Epilogue::Cells<run_length> cells_[passes];
};
