// FlashAttention on TMA and wgmma for short sequences, for sm_90a.
//
// A block works through runs of queries, 64 for each warpgroup. Each run's queries, and then its
// tiles of keys and values, pass through one ring, which fills ahead into the next run.
//
// Config, besides attention_tma.cuh's: panels, stage_bytes, stages, resident_blocks.
#include "cuda/attention/attention_tma.cuh"
#include "cuda/gemm/fragments.cuh"

constexpr int threads = Config::warpgroups * warpgroup_size;

using Ring = RingPosition<Config::stages>;

/// The layout of shared memory.
struct Shared {
  u32 base;

  INLINE u32 stage(int number) const { return base + number * Config::stage_bytes; }
  INLINE Barrier filled(int number) const { return {stage(Config::stages) + 8 * number}; }
  INLINE Barrier emptied(int number) const { return filled(Config::stages + number); }
};

/// The block's first thread also fills the ring: a warp for that would cost all others registers.
class Pipeline {
 public:
  INLINE Pipeline(const Maps& maps, const AttentionParams& p, Shared shared)
      : maps_(maps), p_(p), shared_(shared), run_(run_in_round(p, 0)) {
#pragma unroll 1
    for (int stage = 0; threadIdx.x == 0 && stage < Config::stages; ++stage) fill_next();
    __syncwarp();
  }

  /// The address of the next stage, once it has arrived.
  INLINE u32 acquire() const {
    shared_.filled(reading_.stage).wait(reading_.parity);
    return shared_.stage(reading_.stage);
  }

  /// Refills the stage before this one, which the other warps have most likely left.
  INLINE void release() {
    __syncwarp();
    if (threadIdx.x % warp_size == 0) shared_.emptied(reading_.stage).arrive();
    reading_.advance();
    if (threadIdx.x == 0 && has_released_) fill_next();
    has_released_ = true;
    __syncwarp();
  }

 private:
  INLINE void fill_next() {
    if (!has_run_in_round(p_, round_)) return;
    shared_.emptied(filling_.stage).wait(filling_.parity ^ 1);
    const Barrier done = shared_.filled(filling_.stage);
    const u32 stage = shared_.stage(filling_.stage);
    if (left_.begin >= left_.end) {
      done.arrive_expecting(Config::panels * query_panel_bytes);
      copy_queries<Config::panels>(stage, maps_, run_, done);
      left_ = SeenKeys(p_, run_).by_any(p_, run_.first_query, block_queries);
    } else {
      done.arrive_expecting(2 * Config::panels * panel_bytes);
      copy_keys<Config::panels>(stage, maps_, run_, left_.begin, done);
      copy_values<Config::panels>(stage + Config::panels * panel_bytes, maps_, run_, left_.begin,
                                  done);
      left_.begin += Config::tile_keys;
    }
    filling_.advance();
    if (left_.begin >= left_.end) run_ = run_in_round(p_, ++round_);
  }

  const Maps& maps_;
  const AttentionParams& p_;
  Shared shared_;
  Ring reading_;
  Ring filling_;
  bool has_released_ = false;
  // What is to be copied next: the run's keys that are left, or if there are none, its queries.
  u32 round_ = 0;
  Run run_;
  KeyRange left_ = {};
};

struct Queries {
  u32 fragments[slices][4];
  float sums[Config::part_width / 2];

  INLINE void load(u32 stage) {
    const FragmentLane lane = FragmentLane::of_left();
    const int row = threadIdx.x / warp_size * 16 + lane.row;
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      load_matrices(fragments[slice],
                    stage + slice / panel_slices * query_panel_bytes +
                        swizzled<row_bytes>(row, slice % panel_slices * 2 + lane.piece));
    }
  }

  /// Adds 16 keys' weighted values.
  template <int Panel>
  INLINE void add_values(const u32 (&weights)[4], u64 values) {
    constexpr int width = smaller(Config::part_width - Panel * panel_width, panel_width);
    if constexpr (width > 0) {
      auto& part = reinterpret_cast<float(&)[width / 2]>(sums[Panel * panel_width / 2]);
      wgmma<true>(part, weights, values + Panel * panel_bytes / 16, true);
    }
  }

  /// Takes the first `Keys` keys of the next tile.
  template <int Keys>
  INLINE void attend(RunningSoftmax& softmax, const Pipeline& pipeline, int first_key) {
    BiasTiles<Keys> biases = softmax.load_biases<Keys>(first_key);
    const u64 keys = matrix_descriptor<row_bytes>(pipeline.acquire());
    float scores[Keys / 2];
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      wgmma<false>(scores, fragments[slice], keys + slice_offset(slice, panel_bytes), slice > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_sums(scores);

    softmax.weigh<false>(scores, biases, first_key).apply(sums);
    u32 weights[Keys / 16][4];
#pragma unroll
    for (int n = 0; n < Keys / 16; ++n) pack_weights(weights[n], &scores[8 * n]);
    pin_sums(sums);
    pin_sums(weights);
    wgmma_fence();
#pragma unroll
    for (int n = 0; n < Keys / 16; ++n) {
      const u64 values = keys + (Config::panels * panel_bytes + 16 * n * row_bytes) / 16;
      add_values<0>(weights[n], values);
      add_values<1>(weights[n], values);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_sums(sums);
  }
};

extern "C" __global__ void __launch_bounds__(threads, Config::resident_blocks)
    attention_wgmma(const __grid_constant__ Maps maps, const __grid_constant__ AttentionParams p) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{shared_address(memory)};
  if (threadIdx.x == 0) {
    maps.prefetch();
    for (int stage = 0; stage < Config::stages; ++stage) {
      shared.filled(stage).init(1);
      shared.emptied(stage).init(threads / warp_size);
    }
    Barrier::publish_inits();
  }
  __syncthreads();
  wait_for_previous_step();

  Pipeline pipeline(maps, p, shared);
  for (u32 round = 0; has_run_in_round(p, round); ++round) {
    const Run run = run_in_round(p, round);
    const SeenKeys seen(p, run);
    const KeyRange range = seen.by_any(p, run.first_query, block_queries);
    RunningSoftmax softmax(p, run, seen, run.first_query + threadIdx.x / warp_size * 16);
    Queries queries = {};
    queries.load(pipeline.acquire());
    pipeline.release();
    int key = range.begin;
    for (; key + 16 < range.end; key += Config::tile_keys) {
      queries.attend<Config::tile_keys>(softmax, pipeline, key);
      pipeline.release();
    }
    if (key < range.end) {
      queries.attend<16>(softmax, pipeline, key);
      pipeline.release();
    }
    softmax.write_results(queries.sums);
  }
}
