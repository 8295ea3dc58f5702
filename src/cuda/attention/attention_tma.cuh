// What the attention kernels for sm_90a share: their persistent schedule, and the tiles that TMA
// brings into shared memory.
//
// A tile is made of panels, each as wide as one swizzled row.
//
// Config, besides attention_softmax.cuh's: warpgroups, tile_keys, row_bytes.
#pragma once

#include "cuda/attention/attention_softmax.cuh"
#include "cuda/gemm/hopper.cuh"

constexpr int block_queries = 64 * Config::warpgroups;
constexpr int row_bytes = Config::row_bytes;
constexpr int panel_width = row_bytes / 2;
/// A slice is the 16 columns that one wgmma sums over.
constexpr int panel_slices = panel_width / 16;
constexpr int slices = ceil_div(Config::head_size, 16);
constexpr int query_panel_bytes = block_queries * row_bytes;
constexpr int panel_bytes = Config::tile_keys * row_bytes;

/// What to add to a tile's matrix descriptor.
constexpr int slice_offset(int slice, int bytes_per_panel) {
  return (slice / panel_slices * bytes_per_panel + slice % panel_slices * 32) / 16;
}

INLINE u32 run_count(const AttentionParams& p) {
  return p.all_heads * ceil_div(p.queries, block_queries) * Config::value_parts;
}

/// Causal runs get ever shorter, so the blocks take them to and fro, which evens out their work.
INLINE u32 run_number(u32 round) {
  return round * gridDim.x + block_number(is_causal && round % 2 == 1);
}

INLINE bool has_run_in_round(const AttentionParams& p, u32 round) {
  return run_number(round) < run_count(p);
}

INLINE Run run_in_round(const AttentionParams& p, u32 round) {
  const u32 number = run_number(round);
  return Run(p, block_queries, p.is_reversed ? run_count(p) - 1 - number : number);
}

struct Maps {
  INLINE void prefetch() const {
    prefetch_map(queries);
    prefetch_map(keys);
    prefetch_map(values);
  }

  TensorMap queries;
  TensorMap keys;
  TensorMap values;
};

/// `Group` neighbouring heads share a matrix.
template <int Panels, int PanelBytes, int Group>
INLINE void copy_panels(u32 to, const TensorMap& map, const Run& run, int row, int column,
                        Barrier done) {
#pragma unroll
  for (int panel = 0; panel < Panels; ++panel) {
    const int4 corner{column + panel * panel_width, row, run.head / Group, run.batch};
    if constexpr (Config::has_outer_axis) {
      copy_box(to + panel * PanelBytes, map, corner, run.outer, done);
    } else {
      copy_box(to + panel * PanelBytes, map, corner, done);
    }
  }
}

template <int Panels>
INLINE void copy_queries(u32 to, const Maps& maps, const Run& run, Barrier done) {
  copy_panels<Panels, query_panel_bytes, 1>(to, maps.queries, run, run.first_query, 0, done);
}

template <int Panels>
INLINE void copy_keys(u32 to, const Maps& maps, const Run& run, int key, Barrier done) {
  copy_panels<Panels, panel_bytes, Config::key_group>(to, maps.keys, run, key, 0, done);
}

template <int Panels>
INLINE void copy_values(u32 to, const Maps& maps, const Run& run, int key, Barrier done) {
  copy_panels<Panels, panel_bytes, Config::value_group>(to, maps.values, run, key, run.first_column,
                                                        done);
}
