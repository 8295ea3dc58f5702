// FlashAttention-3 (Shah et al., 2024) for long sequences and wide heads, for sm_90a.
//
// One producer thread copies queries, keys and values by TMA, each into a ring of their own. Each
// consumer warpgroup takes 64 queries. The softmax hides behind the tensor cores in two ways: a
// warpgroup weighs one tile's scores while its product with the last tile's values runs, and the
// warpgroups take turns at starting their products (ping-pong).
//
// Config, besides attention_tma.cuh's: query_stages, key_stages, value_stages, consumer_registers,
// producer_registers.
#include "cuda/attention/attention_tma.cuh"

constexpr int threads = (Config::warpgroups + 1) * warpgroup_size;
constexpr int tile_keys = Config::tile_keys;
constexpr int key_panels = ceil_div(Config::head_size, panel_width);
constexpr int value_panels = ceil_div(Config::part_width, panel_width);

/// Buffers that the producer fills and all consumer warps read. Each thread keeps its own place.
template <int Stages, int StageBytes>
class Ring {
 public:
  static constexpr int bytes = Stages * StageBytes;
  static constexpr int barrier_bytes = 16 * Stages;

  INLINE Ring(u32 buffers, u32 barriers) : buffers_(buffers), barriers_(barriers) {}

  INLINE void init() const {
    for (int stage = 0; stage < Stages; ++stage) {
      filled(stage).init(1);
      emptied(stage).init(Config::warpgroups * warpgroup_size / warp_size);
    }
  }

  /// Calls `copy(address, barrier)` once the next buffer is free.
  template <class Copy>
  INLINE void fill(const Copy& copy) {
    emptied(at_.stage).wait(at_.parity ^ 1);
    filled(at_.stage).arrive_expecting(StageBytes);
    copy(buffers_ + at_.stage * StageBytes, filled(at_.stage));
    at_.advance();
  }

  /// The address of the next buffer, once it has arrived.
  INLINE u32 acquire() const {
    filled(at_.stage).wait(at_.parity);
    return buffers_ + at_.stage * StageBytes;
  }

  INLINE void release() {
    if (threadIdx.x % warp_size == 0) emptied(at_.stage).arrive();
    at_.advance();
  }

 private:
  INLINE Barrier filled(int stage) const { return {barriers_ + 16 * stage}; }
  INLINE Barrier emptied(int stage) const { return {barriers_ + 16 * stage + 8}; }

  u32 buffers_;
  u32 barriers_;
  RingPosition<Stages> at_;
};

/// The layout of shared memory: the buffers, and then their barriers.
struct Rings {
  using Queries = Ring<Config::query_stages, key_panels * query_panel_bytes>;
  using Keys = Ring<Config::key_stages, key_panels * panel_bytes>;
  using Values = Ring<Config::value_stages, value_panels * panel_bytes>;
  static constexpr int barriers = Queries::bytes + Keys::bytes + Values::bytes;

  INLINE explicit Rings(u32 base)
      : queries(base, base + barriers),
        keys(base + Queries::bytes, base + barriers + Queries::barrier_bytes),
        values(base + Queries::bytes + Keys::bytes,
               base + barriers + Queries::barrier_bytes + Keys::barrier_bytes) {}

  Queries queries;
  Keys keys;
  Values values;
};

/// Copies in the order in which the consumers need things: values lag one tile behind keys.
INLINE void produce(const Maps& maps, const AttentionParams& p, Rings rings) {
  for (u32 round = 0; has_run_in_round(p, round); ++round) {
    const Run run = run_in_round(p, round);
    const KeyRange range = SeenKeys(p, run).by_any(p, run.first_query, block_queries);
    if (range.begin >= range.end) continue;
    const auto fill_keys = [&](int key) {
      rings.keys.fill(
          [&](u32 to, Barrier done) { copy_keys<key_panels>(to, maps, run, key, done); });
    };
    fill_keys(range.begin);
    rings.queries.fill(
        [&](u32 to, Barrier done) { copy_queries<key_panels>(to, maps, run, done); });
#pragma unroll 1
    for (int key = range.begin; key < range.end; key += tile_keys) {
      if (key + tile_keys < range.end) fill_keys(key + tile_keys);
      rings.values.fill(
          [&](u32 to, Barrier done) { copy_values<value_panels>(to, maps, run, key, done); });
    }
  }
}

/// The right to start products, which goes round the warpgroups. Each has a named barrier.
class Turn {
 public:
  INLINE explicit Turn(int warpgroup)
      : own_(1 + warpgroup), next_(1 + (warpgroup + 1) % Config::warpgroups) {
    if (warpgroup == Config::warpgroups - 1) pass();
  }

  INLINE void wait() const {
    if constexpr (Config::warpgroups > 1) {
      asm volatile("bar.sync %0, %1;" ::"r"(own_), "n"(2 * warpgroup_size) : "memory");
    }
  }

  INLINE void pass() const {
    if constexpr (Config::warpgroups > 1) {
      asm volatile("bar.arrive %0, %1;" ::"r"(next_), "n"(2 * warpgroup_size) : "memory");
    }
  }

 private:
  int own_;
  int next_;
};

/// One warpgroup's registers during a run.
struct Consumer {
  float scores[tile_keys / 2];
  u32 weights[tile_keys / 16][4];
  float sums[Config::part_width / 2];

  INLINE void start_scores(u32 queries, u32 keys) {
    const u64 left = matrix_descriptor<row_bytes>(queries);
    const u64 right = matrix_descriptor<row_bytes>(keys);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      wgmma(scores, left + slice_offset(slice, query_panel_bytes),
            right + slice_offset(slice, panel_bytes), slice > 0);
    }
    wgmma_commit();
  }

  INLINE void start_sums(u32 values) {
    const u64 right = matrix_descriptor<row_bytes, panel_bytes>(values);
    wgmma_fence();
#pragma unroll
    for (int n = 0; n < tile_keys / 16; ++n) {
      wgmma<true>(sums, weights[n], right + n * row_bytes, true);
    }
    wgmma_commit();
  }

  INLINE void keep_weights() {
#pragma unroll
    for (int n = 0; n < tile_keys / 16; ++n) pack_weights(weights[n], &scores[8 * n]);
    pin_sums(weights);
  }

  /// Follows the wait for a tile's scores.
  INLINE Decay weigh(RunningSoftmax& softmax, BiasTiles<tile_keys>& biases, KeyRange left,
                     Rings& rings) {
    pin_sums(scores);
    rings.keys.release();
    if (left.begin + tile_keys >= left.end) rings.queries.release();
    const Decay decay = softmax.weigh<true>(scores, biases, left.begin);
    pin_sums(scores);
    return decay;
  }

  /// The range must not be empty.
  INLINE void attend(RunningSoftmax& softmax, KeyRange range, Rings& rings, const Turn& turn,
                     int warpgroup) {
    const u32 queries = rings.queries.acquire() + warpgroup * 64 * row_bytes;
    BiasTiles<tile_keys> first_biases = softmax.load_biases<tile_keys>(range.begin);
    start_scores(queries, rings.keys.acquire());
    wgmma_wait<0>();
    weigh(softmax, first_biases, range, rings);
    keep_weights();
    pin_sums(sums);

    u32 keys = range.begin + tile_keys < range.end ? rings.keys.acquire() : 0;
#pragma unroll 1
    for (int key = range.begin + tile_keys; key < range.end; key += tile_keys) {
      BiasTiles<tile_keys> biases = softmax.load_biases<tile_keys>(key);
      turn.wait();
      start_scores(queries, keys);
      start_sums(rings.values.acquire());
      turn.pass();
      wgmma_wait<1>();
      const Decay decay = weigh(softmax, biases, {key, range.end}, rings);
      // This wait's loop also keeps ptxas from hoisting the next one above the softmax.
      if (key + tile_keys < range.end) keys = rings.keys.acquire();
      wgmma_wait<0>();
      pin_sums(sums);
      pin_sums(scores);
      rings.values.release();
      keep_weights();
      if (decay.matters_to_warp()) decay.apply(sums);
      pin_sums(sums);
    }

    start_sums(rings.values.acquire());
    wgmma_wait<0>();
    pin_sums(sums);
    rings.values.release();
  }
};

INLINE void consume(const AttentionParams& p, Rings rings, int warp) {
  const int warpgroup = warp / (warpgroup_size / warp_size);
  const Turn turn(warpgroup);
  for (u32 round = 0; has_run_in_round(p, round); ++round) {
    const Run run = run_in_round(p, round);
    const SeenKeys seen(p, run);
    const KeyRange range = seen.by_any(p, run.first_query, block_queries);
    RunningSoftmax softmax(p, run, seen, run.first_query + 16 * warp);
    Consumer consumer;
#pragma unroll
    for (int i = 0; i < Config::part_width / 2; ++i) consumer.sums[i] = 0;
    if (range.begin < range.end) consumer.attend(softmax, range, rings, turn, warpgroup);
    softmax.write_results(consumer.sums);
  }
}

extern "C" __global__ void __launch_bounds__(threads, 1)
    attention_pingpong(const __grid_constant__ Maps maps,
                       const __grid_constant__ AttentionParams p) {
  extern __shared__ __align__(1024) char memory[];
  const Rings rings(shared_address(memory));
  if (threadIdx.x == 0) {
    maps.prefetch();
    rings.queries.init();
    rings.keys.init();
    rings.values.init();
    Barrier::publish_inits();
  }
  __syncthreads();
  wait_for_previous_step();

  // The shuffle tells the compiler that a warp's lanes agree, so descriptors get uniform registers.
  const int warp = __shfl_sync(all_lanes, threadIdx.x / warp_size, 0);
  constexpr int producer_warps = warpgroup_size / warp_size;
  if (warp < producer_warps) {
    if constexpr (Config::warpgroups > 1) give_up_registers<Config::producer_registers>();
    if (is_elected_in_warp(0)) produce(maps, p, rings);
  } else {
    if constexpr (Config::warpgroups > 1) claim_registers<Config::consumer_registers>();
    consume(p, rings, warp - producer_warps);
  }
}
