// FlashAttention on TMA and wgmma, for sm_90a.
//
// A block works through runs of queries, 64 for each warpgroup. Each run's queries, and then its
// tiles of keys and values, pass through one ring, which fills ahead into the next run.
//
// Config, besides attention_softmax.cuh's: warpgroups, tile_keys, row_bytes, panels, stage_bytes,
// stages, resident_blocks. A head that is wider than a row takes two panels.
#include "cuda/attention/attention_softmax.cuh"
#include "cuda/gemm/fragments.cuh"
#include "cuda/gemm/hopper.cuh"

constexpr int threads = Config::warpgroups * warpgroup_size;
constexpr int block_queries = 64 * Config::warpgroups;
constexpr int row_bytes = Config::row_bytes;
constexpr int panel_width = row_bytes / 2;
constexpr int panel_slices = panel_width / 16;
constexpr int slices = ceil_div(Config::head_size, 16);
constexpr int query_panel_bytes = block_queries * row_bytes;
constexpr int panel_bytes = Config::tile_keys * row_bytes;

using Ring = RingPosition<Config::stages>;

struct Maps {
  TensorMap queries;
  TensorMap keys;
  TensorMap values;
};

/// The layout of shared memory.
struct Shared {
  u32 base;

  INLINE u32 stage(int number) const { return base + number * Config::stage_bytes; }
  INLINE Barrier filled(int number) const { return {stage(Config::stages) + 8 * number}; }
  INLINE Barrier emptied(int number) const { return filled(Config::stages + number); }
};

INLINE u32 run_count(const AttentionParams& p) {
  return p.batch * p.heads * ceil_div(p.queries, block_queries);
}

INLINE Head head_of(const AttentionParams& p, u32 run) {
  return Head(p, block_queries, p.is_reversed ? run_count(p) - 1 - run : run);
}

/// The block's first thread also fills the ring: a warp for that would cost all others registers.
class Pipeline {
 public:
  INLINE Pipeline(const Maps& maps, const AttentionParams& p, Shared shared)
      : maps_(maps), p_(p), shared_(shared), head_(head_of(p, blockIdx.x)) {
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
  static constexpr int at_queries = -Config::tile_keys;

  INLINE void fill_next() {
    if (run_ >= run_count(p_)) return;
    shared_.emptied(filling_.stage).wait(filling_.parity ^ 1);
    const Barrier done = shared_.filled(filling_.stage);
    const auto copy = [&](const TensorMap& map, int row, int offset, int bytes) {
#pragma unroll
      for (int panel = 0; panel < Config::panels; ++panel) {
        copy_box(shared_.stage(filling_.stage) + offset + panel * bytes, map,
                 {panel * panel_width, row, head_.head, head_.batch}, done);
      }
    };
    if (key_ == at_queries) {
      done.arrive_expecting(Config::panels * query_panel_bytes);
      copy(maps_.queries, head_.first_query, 0, query_panel_bytes);
    } else {
      done.arrive_expecting(2 * Config::panels * panel_bytes);
      copy(maps_.keys, key_, 0, panel_bytes);
      copy(maps_.values, key_, Config::panels * panel_bytes, panel_bytes);
    }
    filling_.advance();
    key_ += Config::tile_keys;
    if (key_ < p_.keys) return;
    key_ = at_queries;
    run_ += gridDim.x;
    head_ = head_of(p_, run_);
  }

  const Maps& maps_;
  const AttentionParams& p_;
  Shared shared_;
  Ring reading_;
  Ring filling_;
  bool has_released_ = false;
  // What is to be copied next.
  u32 run_ = blockIdx.x;
  Head head_;
  int key_ = at_queries;
};

struct Queries {
  u32 fragments[slices][4];
  float sums[Config::value_head_size / 2];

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
    constexpr int width = smaller(Config::value_head_size - Panel * panel_width, panel_width);
    if constexpr (width > 0) {
      auto& part = reinterpret_cast<float(&)[width / 2]>(sums[Panel * panel_width / 2]);
      wgmma<true>(part, weights, values + Panel * panel_bytes / 16, true);
    }
  }

  /// Takes the first `Keys` keys of the next tile.
  template <int Keys, bool IsWhole>
  INLINE void attend(RunningSoftmax& softmax, const Pipeline& pipeline, int first_key) {
    const auto mask = softmax.load_mask<Keys, IsWhole>(first_key);
    const u64 keys = matrix_descriptor<row_bytes>(pipeline.acquire());
    float scores[Keys / 2];
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      const int offset = slice / panel_slices * panel_bytes + slice % panel_slices * 32;
      wgmma<false>(scores, fragments[slice], keys + offset / 16, slice > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_sums(scores);

    softmax.weigh(scores, mask, sums);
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
    prefetch_map(maps.queries);
    prefetch_map(maps.keys);
    prefetch_map(maps.values);
    for (int stage = 0; stage < Config::stages; ++stage) {
      shared.filled(stage).init(1);
      shared.emptied(stage).init(threads / warp_size);
    }
    Barrier::publish_inits();
  }
  __syncthreads();
  wait_for_previous_step();

  constexpr int tile_keys = Config::tile_keys;
  Pipeline pipeline(maps, p, shared);
  for (u32 run = blockIdx.x; run < run_count(p); run += gridDim.x) {
    const Head head = head_of(p, run);
    RunningSoftmax softmax(p, head, head.first_query + threadIdx.x / warp_size * 16);
    Queries queries = {};
    queries.load(pipeline.acquire());
    pipeline.release();
    int key = 0;
    for (; key + tile_keys <= p.keys; key += tile_keys) {
      queries.attend<tile_keys, true>(softmax, pipeline, key);
      pipeline.release();
    }
    if (key < p.keys) {
      if (p.keys - key <= 16) {
        queries.attend<16, false>(softmax, pipeline, key);
      } else {
        queries.attend<tile_keys, false>(softmax, pipeline, key);
      }
      pipeline.release();
    }
    softmax.write_results(queries.sums);
  }
}
