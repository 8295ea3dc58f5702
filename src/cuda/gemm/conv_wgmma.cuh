// Convolution and GEMMs as an implicit GEMM on TMA and wgmma, for sm_90a. Later architectures have
// TMA but not wgmma, and multiply on mma.sync if MMA_SYNC is defined.
//
// One thread feeds a ring of stages. Teams of warpgroups take turns with whole tiles, so with two
// teams one's epilogue hides behind the other's products. A cluster either shares the weights of
// neighbouring tiles, or splits K of one tile. With stream_k, the tiles that are too few for a last
// wave are split along K among all blocks.
//
// Config: Input, row_bytes, tile_rows, tile_filters, team_size, teams, stages, multicast_blocks,
// panel_tiles, split_k, stream_k, is_volume, is_grouped, is_pointwise. `wgmma` is generated for the
// tile's width. With FOLDS_NORM, the GEMM also does the work of the norm before it. blockIdx.y is
// the group. Groups have no clusters.
#include "cuda/gemm/cluster_split_k.cuh"
#include "cuda/gemm/split_k.cuh"
#include "cuda/gemm/tile_epilogue.cuh"

constexpr int team_threads = Config::team_size * warpgroup_size;
constexpr int team_warps = team_threads / warp_size;
constexpr int consumer_threads = Config::teams * team_threads;
// Two warpgroups of sums need the registers that a whole third one gives up.
constexpr bool trades_registers = consumer_threads > warpgroup_size;
constexpr int threads = consumer_threads + (trades_registers ? warpgroup_size : warp_size);
constexpr int cluster_size = Config::multicast_blocks * Config::split_k;

constexpr int warpgroup_rows = Config::tile_rows / Config::team_size;
constexpr int row_blocks = warpgroup_rows / 64;
constexpr int groups = Config::tile_filters / filter_group;
constexpr int spare_registers =
    (trades_registers ? 200 : 128) - (Config::stream_k ? 32 : 0) - row_blocks * groups * 16;

constexpr int row_bytes = Config::row_bytes;
constexpr int k_block = row_bytes / sizeof(Config::Input);
constexpr int input_bytes = Config::tile_rows * row_bytes;
constexpr int weight_bytes = Config::tile_filters * row_bytes;
constexpr int stage_bytes = input_bytes + weight_bytes;
constexpr int partial_bytes = Config::split_k > 1 ? Config::tile_rows* Config::tile_filters * 4 : 0;

using Finisher = TileEpilogue<row_blocks, groups, spare_registers, SuccessiveRows<64>>;
using SplitFinisher = ClusterEpilogue<Config::split_k, team_threads, row_blocks, groups>;

#ifdef FOLDS_NORM
#include "cuda/gemm/row_norm.cuh"
using Norm = RowNorm<row_blocks, groups>;
#else
struct Norm {
  INLINE Norm(const ConvParams&, const RowNormParams&, SuccessiveRows<64>, int) {}
  INLINE void observe(const char*, bool, int) {}
  INLINE void apply(Finisher::Sums&) {}
};
#endif

/// The layout of shared memory.
struct Shared {
  u32 base;

  INLINE u32 input(int stage) const { return base + stage * stage_bytes; }
  INLINE u32 weights(int stage) const { return input(stage) + input_bytes; }
  INLINE u32 partial_sums() const { return input(Config::stages); }
  INLINE Barrier filled(int stage) const { return {partial_sums() + partial_bytes + 8 * stage}; }
  INLINE Barrier emptied(int stage) const { return filled(Config::stages + stage); }
  INLINE Barrier turn(int team) const { return emptied(Config::stages + team); }
  INLINE Barrier partial_sums_arrived() const { return turn(2); }
};

using Ring = RingPosition<Config::stages>;

INLINE int group_number() { return Config::is_grouped ? blockIdx.y : 0; }

/// A tile, and a range of its K.
struct Job {
  u32 tile;
  u32 part;
  u32 parts;
  int first_block;
  int blocks;
};

/// This block's share of the work: every `job_step`th job. Only its last can be a part of a tile.
struct Share {
  INLINE Share(const ConvParams& p, const SplitKParams& split)
      : split(split),
        rank(cluster_size > 1 ? rank_in_cluster() : 0),
        tiles_across(ceil_div(p.filters, Config::tile_filters)),
        tiles_down(ceil_div(p.rows, Config::tile_rows * Config::multicast_blocks)),
        tile_count(tiles_down * tiles_across),
        job_count(tile_count +
                  (Config::stream_k ? (tile_count - split.first_tile) * (split.parts - 1) : 0)),
        first_job(blockIdx.x / cluster_size),
        job_step(gridDim.x / cluster_size),
        is_reversed(p.is_reversed),
        all_blocks((Config::is_volume ? p.z.kernel : 1) * p.y.kernel * p.x.kernel *
                   ceil_div(p.channels, k_block)) {}

  INLINE Job job(u32 number) const {
    if constexpr (Config::split_k > 1) return part_of(number, rank, Config::split_k);
    if (!Config::stream_k || number < split.first_tile) return {number, 0, 1, 0, all_blocks};
    const u32 place = number - split.first_tile;
    return part_of(split.first_tile + place / split.parts, place % split.parts, split.parts);
  }
  INLINE Job part_of(u32 tile, u32 part, u32 parts) const {
    const int first = all_blocks * part / parts;
    return {tile, part, parts, first, int(all_blocks * (part + 1) / parts) - first};
  }

  INLINE int first_row(u32 tile) const {
    const u32 multicast_rank = Config::multicast_blocks > 1 ? rank : 0;
    return (place_of(tile).y * Config::multicast_blocks + multicast_rank) * Config::tile_rows;
  }
  INLINE int first_filter(u32 tile) const { return place_of(tile).x * Config::tile_filters; }
  /// Where the weights are too many for the L2 cache, all rows meet one panel of them at a time.
  INLINE uint2 place_of(u32 tile) const {
    const u32 number = is_reversed ? tile_count - 1 - tile : tile;
    if constexpr (Config::panel_tiles == 0) {
      return {number % tiles_across, number / tiles_across};
    } else {
      const u32 left = number / (tiles_down * Config::panel_tiles) * Config::panel_tiles;
      const u32 width = min(u32(Config::panel_tiles), tiles_across - left);
      const u32 in_panel = number - left * tiles_down;
      return {left + in_panel % width, in_panel / width};
    }
  }
  /// Of the blocks that start with the same filters, one fetches ahead for all.
  INLINE bool leads() const {
    return job(first_job).tile < (Config::panel_tiles > 0 ? Config::panel_tiles : tiles_across);
  }

  const SplitKParams& split;
  u32 rank;
  u32 tiles_across;
  u32 tiles_down;
  u32 tile_count;
  u32 job_count;
  u32 first_job;
  u32 job_step;
  bool is_reversed;
  int all_blocks;
};

/// Walks K of one tile's input: channels first, then the taps.
class InputWalk {
 public:
  INLINE InputWalk(const ConvParams& p, int first_row, int first_block)
      : p_(&p), first_row_(first_row), channel_(first_block * k_block) {
    if constexpr (!Config::is_pointwise) {
      const Pixel pixel = Pixel::of_row(first_row, p.y.output, p.x.output);
      corner_ = {pixel.image, pixel.y * p.y.stride - p.y.pad_before,
                 pixel.x * p.x.stride - p.x.pad_before};
      const int blocks_per_tap = ceil_div(p.channels, k_block);
      const int tap = first_block / blocks_per_tap;
      channel_ = first_block % blocks_per_tap * k_block;
      tap_x_ = tap % p.x.kernel;
      tap_y_ = tap / p.x.kernel;
      if constexpr (Config::is_volume) {
        corner_.image = pixel.image / p.z.output;
        front_ = pixel.image % p.z.output * p.z.stride - p.z.pad_before;
        tap_z_ = tap_y_ / p.y.kernel;
        tap_y_ %= p.y.kernel;
      }
    }
  }

  INLINE void load_next(const TensorMap& map, u32 to, Barrier done) {
    const int channel = group_number() * p_->channels + channel_;
    channel_ += k_block;
    if constexpr (Config::is_pointwise) {
      copy_tile(to, map, channel, first_row_, done);
    } else {
      const u16 across = tap_x_ * p_->x.dilation;
      const u16 down = tap_y_ * p_->y.dilation;
      if constexpr (Config::is_volume) {
        copy_windows(to, map, channel, corner_, front_, across, down, tap_z_ * p_->z.dilation,
                     done);
      } else {
        copy_windows(to, map, channel, corner_, across, down, done);
      }
      if (channel_ < p_->channels) return;
      channel_ = 0;
      if (++tap_x_ < p_->x.kernel) return;
      tap_x_ = 0;
      if (++tap_y_ < p_->y.kernel || !Config::is_volume) return;
      tap_y_ = 0;
      ++tap_z_;
    }
  }

 private:
  const ConvParams* p_;
  int first_row_;
  int channel_;
  Pixel corner_;
  int tap_x_;
  int tap_y_;
  int tap_z_;
  int front_;
};

/// Walks K of one tile's weights.
class WeightWalk {
 public:
  INLINE WeightWalk(const ConvParams& p, const Share& share, const Job& job)
      : rank_(share.rank), stride_(p.padded_filters * row_bytes) {
    const int block = group_number() * share.all_blocks + job.first_block;
    next_ = static_cast<const char*>(p.weights) + i64(block) * stride_ +
            share.first_filter(job.tile) * row_bytes;
  }

  /// It also announces the bytes of the whole stage.
  INLINE void load_next(u32 to, Barrier done) {
    done.arrive_expecting(stage_bytes);
    if constexpr (Config::multicast_blocks > 1) {
      constexpr int part = weight_bytes / Config::multicast_blocks;
      multicast_bulk<Config::multicast_blocks>(to + rank_ * part, next_ + rank_ * part, part, done);
    } else {
      copy_bulk(to, next_, weight_bytes, done);
    }
    next_ += stride_;
  }

  INLINE void prefetch_next() {
    prefetch_bulk_to_l2(next_, weight_bytes);
    next_ += stride_;
  }

 private:
  u32 rank_;
  int stride_;
  const char* next_;
};

/// With small tiles, a GEMM is as fast as these loops are short.
INLINE void produce(const TensorMap& map, const ConvParams& p, const Share& share, Shared shared) {
  // Weights do not depend on the step before, so they are on their way while it still runs.
  Job job = share.job(share.first_job);
  const int preloaded = min(job.blocks, Config::stages);
  WeightWalk weights(p, share, job);
#pragma unroll 1
  for (int stage = 0; stage < preloaded; ++stage) {
    weights.load_next(shared.weights(stage), shared.filled(stage));
  }
  if (share.leads()) {
    WeightWalk ahead = weights;
#pragma unroll 1
    for (int block = preloaded; block < job.blocks; ++block) ahead.prefetch_next();
  }

  InputWalk input(p, share.first_row(job.tile), job.first_block);
  wait_for_inputs(p.follows_in_group);
#pragma unroll
  for (int stage = 0; stage < Config::stages && stage < preloaded; ++stage) {
    input.load_next(map, shared.input(stage), shared.filled(stage));
  }
  Ring ring;
  ring.skip(preloaded);
  int blocks = job.blocks - preloaded;
  for (u32 next = share.first_job + share.job_step;; next += share.job_step) {
    const bool is_last_job = next >= share.job_count;
    if (is_last_job && group_number() == 0) prefetch_next_weights(p);
#pragma unroll 1
    for (; blocks > 0; --blocks, ring.advance()) {
      shared.emptied(ring.stage).wait(ring.parity ^ 1);
      weights.load_next(shared.weights(ring.stage), shared.filled(ring.stage));
      input.load_next(map, shared.input(ring.stage), shared.filled(ring.stage));
    }
    if (is_last_job) return;
    job = share.job(next);
    weights = WeightWalk(p, share, job);
    input = InputWalk(p, share.first_row(job.tile), job.first_block);
    blocks = job.blocks;
  }
}

INLINE void release_stage(Shared shared, int stage) {
  const int lane = threadIdx.x % warp_size;
  if constexpr (Config::multicast_blocks > 1) {
    if (lane < Config::multicast_blocks) shared.emptied(stage).arrive_in_block(lane);
  } else if (lane == 0) {
    shared.emptied(stage).arrive();
  }
}

#ifdef MMA_SYNC
#include "cuda/gemm/ampere.cuh"

/// Each warp makes the sums that wgmma would give it.
template <class Observe>
INLINE void multiply_tile(Finisher::Sums& sums, Shared shared, Ring& ring, int blocks,
                          int warpgroup_row, int /*team*/, Observe /*observe*/) {
  const int warp_row = warpgroup_row + threadIdx.x / warp_size % 4 * 16;
#pragma unroll
  for (int i = 0; i < row_blocks * groups * 16; ++i) sums[i / (groups * 16)][i % (groups * 16)] = 0;
  int previous_stage = 0;
#pragma unroll 1
  for (int block = 0; block < blocks; ++block, ring.advance()) {
    // An arrival can overtake the loads before it, but not products that have used them.
    if (block > 0) release_stage(shared, previous_stage);
    shared.filled(ring.stage).wait(ring.parity);
#pragma unroll
    for (int slice = 0; slice < row_bytes / 32; ++slice) {
      WarpFragments<Config::Input, row_bytes, row_blocks, 2 * groups> fragments;
      fragments.load(shared.input(ring.stage), warp_row, 64, shared.weights(ring.stage), 0, slice);
      fragments.multiply(sums);
    }
    previous_stage = ring.stage;
    __syncwarp();
  }
  release_stage(shared, previous_stage);
}

#else

/// Calls `observe(stage, block)` while the tensor cores work on that stage.
template <class Observe>
INLINE void multiply_tile(Finisher::Sums& sums, Shared shared, Ring& ring, int blocks,
                          int warpgroup_row, int team, Observe observe) {
  int previous_stage = 0;
#pragma unroll 1
  for (int block = 0; block < blocks; ++block, ring.advance()) {
    shared.filled(ring.stage).wait(ring.parity);
    const u64 input =
        matrix_descriptor<row_bytes>(shared.input(ring.stage) + warpgroup_row * row_bytes);
    const u64 weights = matrix_descriptor<row_bytes>(shared.weights(ring.stage));
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < row_bytes / 32; ++slice) {
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) {
        wgmma(sums[m], input + (m * 64 * row_bytes + slice * 32) / 16, weights + slice * 32 / 16,
              slice > 0 || block > 0);
      }
    }
    wgmma_commit();
    wgmma_wait<1>();
    if (block > 0) release_stage(shared, previous_stage);
    observe(ring.stage, block);
    previous_stage = ring.stage;
  }
  if (Config::teams > 1 && threadIdx.x % warp_size == 0) shared.turn(1 - team).arrive();
  wgmma_wait<0>();
  pin_sums(sums);
  release_stage(shared, previous_stage);
}

#endif

INLINE void consume(const ConvParams& p, const Epilogue& epilogue, const RowNormParams& norm_params,
                    const Share& share, Shared shared, const char* memory) {
  // The shuffle tells the compiler that the whole warp agrees, so descriptors stay uniform.
  const int warp = __shfl_sync(all_lanes, threadIdx.x / warp_size, 0);
  const int team = warp * warp_size / team_threads;
  const int warpgroup_row = warp / 4 % Config::team_size * warpgroup_rows;
  const int group_start = group_number() * p.filters;
  Ring ring;
  if (share.leads()) {
    epilogue.prefetch_columns(group_start +
                              min(share.first_filter(share.job(share.first_job).tile) +
                                      threadIdx.x % groups * filter_group,
                                  p.filters - 1));
  }
  const ConcurrentGroupMember member(p.follows_in_group);
  if constexpr (Config::split_k > 1) {
    const auto row_of = [&](u32 thread, u32 index) {
      const int row = share.first_row(share.first_job) + thread / warpgroup_size * warpgroup_rows +
                      index / 2 * 64 + thread / warp_size % 4 * 16 + index % 2 * 8 +
                      thread % warp_size / 4;
      return row < p.rows ? row : -1;
    };
    const SplitFinisher finisher(epilogue, share.rank, row_of, share.first_filter(share.first_job),
                                 p.filters);
    Finisher::Sums sums;
    multiply_tile(sums, shared, ring, share.job(share.first_job).blocks, warpgroup_row, team,
                  [](int, int) {});
    finisher.finish(sums, memory + Config::stages * stage_bytes, shared.partial_sums_arrived());
  } else {
    ring.skip(team * share.all_blocks);
    u32 turn_parity = team == 0;
    for (u32 number = share.first_job + team * share.job_step; number < share.job_count;
         number += Config::teams * share.job_step) {
      const Job job = share.job(number);
      const int warp_row = warpgroup_row + warp % 4 * 16;
      const SuccessiveRows<64> rows(share.first_row(job.tile) + warp_row, p.rows);
      Finisher finisher(epilogue, rows, group_start + share.first_filter(job.tile),
                        group_start + p.filters);
      Norm norm(p, norm_params, rows, share.first_filter(job.tile));
      if constexpr (Config::teams > 1) shared.turn(team).wait(turn_parity);
      turn_parity ^= 1;
      Finisher::Sums sums;
      multiply_tile(sums, shared, ring, job.blocks, warpgroup_row, team, [&](int stage, int block) {
        norm.observe(memory + stage * stage_bytes + warp_row * row_bytes, block == 0,
                     p.channels - block * k_block);
      });
      norm.apply(sums);
      if (Config::stream_k && job.parts > 1) {
        const u32 split_tile = (job.tile - share.split.first_tile) * cluster_size + share.rank;
        const u32 slot = split_tile * team_warps + warp % team_warps;
        if (!gather_parts(sums, share.split, slot, job.part, job.parts)) break;
      }
      finisher.finish(sums);
      if constexpr (Config::teams > 1) ring.skip(share.all_blocks);
    }
  }
}

extern "C" __global__ void __launch_bounds__(threads, trades_registers ? 1 : 2)
    conv_wgmma(const __grid_constant__ TensorMap map, const __grid_constant__ ConvParams p,
               const __grid_constant__ Epilogue epilogue,
               const __grid_constant__ SplitKParams split,
               const __grid_constant__ RowNormParams norm) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{shared_address(memory)};
  const Share share(p, split);
  if (threadIdx.x == consumer_threads) {
    prefetch_map(map);
    for (int stage = 0; stage < Config::stages; ++stage) {
      shared.filled(stage).init(1);
      shared.emptied(stage).init(team_warps * Config::multicast_blocks);
    }
    for (int team = 0; team < Config::teams; ++team) shared.turn(team).init(team_warps);
    shared.partial_sums_arrived().init(1);
    if constexpr (Config::split_k > 1)
      shared.partial_sums_arrived().arrive_expecting(partial_bytes);
    Barrier::publish_inits();
  }
  if constexpr (cluster_size > 1) {
    sync_cluster();
  } else {
    __syncthreads();
  }

  if (threadIdx.x >= consumer_threads) {
    if constexpr (trades_registers) give_up_registers<40>();
    if (is_elected_in_warp(consumer_threads / warp_size)) produce(map, p, share, shared);
    // A block must outlive its neighbour's last signals to its barriers.
    if constexpr (Config::multicast_blocks > 1) sync_cluster();
  } else {
    if constexpr (trades_registers) claim_registers<232>();
    consume(p, epilogue, norm, share, shared, memory);
    if constexpr (Config::multicast_blocks > 1) sync_cluster();
  }
}
