// Finishes the sums of a tensor-core tile with the generated `Epilogue`.
//
// Config: epilogue_width, the filters that it can read and write at once.
#pragma once

#include "cuda/codegen/scalar.cuh"

/// A thread's filters in one row of a group, which four threads share.
constexpr int run_length = larger(Config::epilogue_width, filter_group / 4);

constexpr bool has_whole_runs = Config::epilogue_width == run_length;

/// Finishes runs in the narrower accesses that their alignment allows. A run's parts lie among
/// those of three other threads, so that the four write neighbouring filters. All loads come before
/// the stores, which they could not pass.
class RunInParts {
 public:
  INLINE RunInParts(const Epilogue& epilogue, int filter, int end_filter)
      : epilogue_(epilogue), filter_(filter), end_filter_(end_filter) {
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      columns_[part] = epilogue.load_columns<width>(readable_filter(part));
    }
  }

  INLINE void finish(const float (&sums)[run_length], i64 row, OverflowWatch& watch) const {
    Epilogue::Cells<width> cells[parts];
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      cells[part] = epilogue_.load_cells<width>(row, readable_filter(part));
    }
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      float own[width];
#pragma unroll
      for (int i = 0; i < width; ++i) own[i] = sums[part * width + i];
      epilogue_.finish(own, columns_[part], cells[part], row, filter(part),
                       filter(part) < end_filter_, watch);
    }
  }

 private:
  static constexpr int width = Config::epilogue_width;
  static constexpr int parts = run_length / width;

  INLINE int filter(int part) const { return filter_ + 4 * width * part; }
  INLINE int readable_filter(int part) const { return min(filter(part), end_filter_ - width); }

  const Epilogue& epilogue_;
  int filter_;
  int end_filter_;
  Epilogue::Columns<width> columns_[parts];
};

/// A thread's rows, for a warp whose blocks of 16 successive rows are `BlockRows` apart.
template <int BlockRows>
class SuccessiveRows {
 public:
  INLINE SuccessiveRows(int warp_row, int end)
      : first_(warp_row + threadIdx.x % warp_size / 4), end_(end) {}

  INLINE int operator[](int index) const { return first_ + index / 2 * BlockRows + index % 2 * 8; }
  INLINE bool has(int index) const { return (*this)[index] < end_; }
  INLINE int readable(int index) const { return min((*this)[index], end_ - 1); }

 private:
  int first_;
  int end_;
};

/// The sums of a run, from a thread's blocks of two rows. `index` counts those rows.
template <class Number, int Blocks, int Count, int Length>
INLINE void gather_run(const Number (&sums)[Blocks][Count], int index, int group,
                       float (&run)[Length]) {
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    run[i] = float(sums[index / 2][group * 2 * Length + i / 2 * 4 + index % 2 * 2 + i % 2]);
  }
}

/// A tensor core gives each thread pairs of columns, 8 apart, in rows that are 8 apart. The weights
/// are packed so that a thread's four pairs within a `filter_group` are one run of filters, which
/// it reads and writes in a single wide access, without a detour through shared memory.
///
/// The thread holds `Blocks` blocks of two rows, which `Rows` places, and `FilterGroups` times a
/// `filter_group`. Runs of 16 take two of those together. The
/// epilogue's operands are fetched ahead of the sums, as far as `SpareRegisters` allow.
template <int Blocks, int FilterGroups, int SpareRegisters, class Rows>
class TileEpilogue {
  static constexpr int groups = FilterGroups * filter_group / (4 * run_length);

 public:
  using Sums = Accumulator[Blocks][FilterGroups * 16];

  INLINE TileEpilogue(const Epilogue& epilogue, const Rows& rows, int warp_filter, int end_filter)
      : epilogue_(epilogue),
        rows_(rows),
        first_filter_(warp_filter + threadIdx.x % 4 * Config::epilogue_width),
        end_filter_(end_filter) {
#pragma unroll
    for (int group = 0; group < groups; ++group) {
      if (group < columns_ahead) fetch_columns(group);
      if (group < cells_ahead) fetch_cells(group);
    }
  }

  INLINE void finish(const Sums& sums) {
    OverflowWatch watch;
#pragma unroll
    for (int group = 0; group < groups; ++group) {
#pragma unroll
      for (int later = 0; later < groups; ++later) {
        if (is_fetched_at(group, later, columns_ahead)) fetch_columns(later);
        if (is_fetched_at(group, later, cells_ahead)) fetch_cells(later);
      }
      if constexpr (has_whole_runs) {
        finish_whole_runs(sums, group, watch);
      } else {
        finish_in_parts(sums, group, watch);
      }
    }
    watch.report(epilogue_.fault);
  }

 private:
  using Columns = Epilogue::Columns<run_length>;
  using Cells = Epilogue::Cells<run_length>;

  static constexpr int thread_rows = 2 * Blocks;
  static constexpr int column_registers = larger(sizeof(Columns) / 4, 1);
  static constexpr int cell_registers = sizeof(Cells) / 4 * thread_rows;
  static constexpr int cells_ahead =
      smaller(larger(SpareRegisters - column_registers, 0) / larger(cell_registers, 1), groups);
  static constexpr int columns_ahead =
      larger(SpareRegisters - cells_ahead * cell_registers - column_registers, 0) /
      column_registers;

  /// Each finished group frees the registers of its sums, so fetching gains a group on it.
  static constexpr bool is_fetched_at(int group, int later, int ahead) {
    return later >= ahead && (later - ahead + 1) / 2 == group;
  }

  INLINE int filter(int group) const { return first_filter_ + group * 4 * run_length; }

  INLINE void finish_whole_runs(const Sums& sums, int group, OverflowWatch& watch) const {
#pragma unroll
    for (int index = 0; index < thread_rows; ++index) {
      float run[run_length];
      gather_run(sums, index, group, run);
      epilogue_.finish(run, columns_[group], cells_[group][index], rows_[index], filter(group),
                       rows_.has(index) && filter(group) < end_filter_, watch);
    }
  }

  INLINE void finish_in_parts(const Sums& sums, int group, OverflowWatch& watch) const {
    if (filter(group) >= end_filter_) return;
    const RunInParts parts(epilogue_, filter(group), end_filter_);
#pragma unroll
    for (int index = 0; index < thread_rows; ++index) {
      float run[run_length];
      gather_run(sums, index, group, run);
      if (rows_.has(index)) parts.finish(run, rows_[index], watch);
    }
  }

  // Positions beyond the edge read a valid one instead, which spares the loads their branches.
  INLINE void fetch_columns(int group) {
    if constexpr (has_whole_runs) {
      columns_[group] =
          epilogue_.load_columns<run_length>(min(filter(group), end_filter_ - run_length));
    }
  }

  INLINE void fetch_cells(int group) {
    if constexpr (has_whole_runs) {
#pragma unroll
      for (int index = 0; index < thread_rows; ++index) {
        cells_[group][index] = epilogue_.load_cells<run_length>(
            rows_.readable(index), min(filter(group), end_filter_ - run_length));
      }
    }
  }

  const Epilogue& epilogue_;
  Rows rows_;
  int first_filter_;
  int end_filter_;
  Columns columns_[groups];
  Cells cells_[groups][thread_rows];
};
