// Batched GEMMs with aligned lines on TMA and wgmma, for sm_90a.
//
// One thread feeds a ring of stages, and runs ahead into the block's next tile while the warpgroups
// finish this one.
//
// Config: tile_rows, tile_columns, warpgroups, stages, staged_columns, is_a_k_major, is_b_k_major.
// `wgmma` is generated for the tile's width and the two orientations.
#include "cuda/gemm/hopper.cuh"
#include "cuda/gemm/matmul_epilogue.cuh"

constexpr int consumer_threads = Config::warpgroups * warpgroup_size;
// Two warpgroups of sums need the registers that a whole third one gives up.
constexpr bool trades_registers = Config::warpgroups > 1;
constexpr int threads = consumer_threads + (trades_registers ? warpgroup_size : warp_size);
constexpr int row_blocks = Config::tile_rows / Config::warpgroups / 64;

constexpr int row_bytes = widest_row_bytes;
constexpr int k_block = row_bytes / sizeof(Config::Left);
/// 64 lines and a block of K, in either orientation.
constexpr int panel_bytes = 64 * row_bytes;
constexpr int left_bytes = Config::tile_rows * row_bytes;
constexpr int stage_bytes = left_bytes + Config::tile_columns * row_bytes;

using Finisher = WarpEpilogue<Config::staged_columns>;
using Ring = RingPosition<Config::stages>;
using Sums = Accumulator[row_blocks][Config::tile_columns / 2];

constexpr int staged_bytes = consumer_threads / warp_size * Finisher::staged_sums * 4;

/// The layout of shared memory. The staged sums follow the stages.
struct Shared {
  u32 base;

  INLINE u32 left(int stage) const { return base + stage * stage_bytes; }
  INLINE u32 right(int stage) const { return left(stage) + left_bytes; }
  INLINE Barrier filled(int stage) const {
    return {left(Config::stages) + staged_bytes + 8 * stage};
  }
  INLINE Barrier emptied(int stage) const { return filled(Config::stages + stage); }
};

INLINE u32 tile_count(const MatMulParams& p) {
  return p.matrices * ceil_div(p.rows, Config::tile_rows) *
         ceil_div(p.columns, Config::tile_columns);
}

template <bool IsKMajor, int Lines>
INLINE void load_factor(u32 to, const TensorMap& map, const FactorParams& factor,
                        const Place& corner, int line, int k, Barrier done) {
  // The map has one position along an axis that is broadcast.
  const auto along = [&](int axis) {
    return factor.batch_strides[axis] == 0 ? 0 : corner.batch[axis];
  };
  if constexpr (IsKMajor) {
    copy_box(to, map, {k, line, along(2), along(1)}, along(0), done);
  } else {
#pragma unroll
    for (int panel = 0; panel < Lines / 64; ++panel) {
      copy_box(to + panel * panel_bytes, map, {line + 64 * panel, k, along(2), along(1)}, along(0),
               done);
    }
  }
}

INLINE void produce(const TensorMap& a, const TensorMap& b, const MatMulParams& p, Shared shared) {
  const KRange range(p, k_block);
  Ring ring;
  wait_for_previous_step();
  for (u32 tile = blockIdx.x; tile < tile_count(p); tile += gridDim.x) {
    const Place corner = Place::of_tile(p, tile, Config::tile_rows, Config::tile_columns);
#pragma unroll 1
    for (int block = 0; block < range.blocks; ++block, ring.advance()) {
      const int k = range.first + block * k_block;
      const Barrier done = shared.filled(ring.stage);
      shared.emptied(ring.stage).wait(ring.parity ^ 1);
      done.arrive_expecting(stage_bytes);
      load_factor<Config::is_a_k_major, Config::tile_rows>(shared.left(ring.stage), a, p.a, corner,
                                                           corner.row, k, done);
      load_factor<Config::is_b_k_major, Config::tile_columns>(shared.right(ring.stage), b, p.b,
                                                              corner, corner.column, k, done);
    }
  }
}

/// Of 32 bytes of K in a tile.
template <bool IsKMajor>
INLINE u64 slice_descriptor(u32 tile, int slice) {
  if constexpr (IsKMajor) return matrix_descriptor<row_bytes>(tile) + slice * 32 / 16;
  return matrix_descriptor<row_bytes, panel_bytes>(tile) + slice * 16 * row_bytes / 16;
}

INLINE void multiply_tile(Sums& sums, Shared shared, Ring& ring, int blocks, int first_panel) {
  const auto release = [&](int stage) {
    if (threadIdx.x % warp_size == 0) shared.emptied(stage).arrive();
  };
  int previous_stage = 0;
  pin_sums(sums);
#pragma unroll 1
  for (int block = 0; block < blocks; ++block, ring.advance()) {
    shared.filled(ring.stage).wait(ring.parity);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < row_bytes / 32; ++slice) {
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) {
        const u32 left = shared.left(ring.stage) + (first_panel + m) * panel_bytes;
        wgmma(sums[m], slice_descriptor<Config::is_a_k_major>(left, slice),
              slice_descriptor<Config::is_b_k_major>(shared.right(ring.stage), slice), true);
      }
    }
    wgmma_commit();
    wgmma_wait<1>();
    if (block > 0) release(previous_stage);
    previous_stage = ring.stage;
  }
  wgmma_wait<0>();
  pin_sums(sums);
  if (blocks > 0) release(previous_stage);
}

INLINE void consume(const MatMulParams& p, const Epilogue& epilogue, Shared shared, char* memory) {
  // The shuffle tells the compiler that the whole warp agrees, so descriptors stay uniform.
  const int warp = __shfl_sync(all_lanes, threadIdx.x / warp_size, 0);
  const int first_panel = warp / 4 * row_blocks;
  const Finisher finisher(p, epilogue, memory + Config::stages * stage_bytes);
  const KRange range(p, k_block);
  Ring ring;
  wait_for_previous_step();
  for (u32 tile = blockIdx.x; tile < tile_count(p); tile += gridDim.x) {
    const Place corner = Place::of_tile(p, tile, Config::tile_rows, Config::tile_columns)
                             .moved(first_panel * 64 + warp % 4 * 16, 0);
#pragma unroll
    for (int m = 0; m < row_blocks; ++m)
      finisher.prefetch(corner.moved(m * 64, 0), Config::tile_columns);
    Sums sums = {};
    multiply_tile(sums, shared, ring, range.blocks, first_panel);
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) finisher.finish(sums[m], corner.moved(m * 64, 0));
  }
}

extern "C" __global__ void __launch_bounds__(threads, trades_registers ? 1 : 2)
    matmul_wgmma(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                 const __grid_constant__ MatMulParams p,
                 const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{shared_address(memory)};
  if (threadIdx.x == consumer_threads) {
    prefetch_map(a);
    prefetch_map(b);
    init_ring_barriers<Config::stages>(shared, consumer_threads / warp_size);
    Barrier::publish_inits();
  }
  __syncthreads();
  if (threadIdx.x >= consumer_threads) {
    if constexpr (trades_registers) give_up_registers<40>();
    if (is_elected_in_warp(consumer_threads / warp_size)) produce(a, b, p, shared);
  } else {
    if constexpr (trades_registers) claim_registers<232>();
    consume(p, epilogue, shared, memory);
  }
}
