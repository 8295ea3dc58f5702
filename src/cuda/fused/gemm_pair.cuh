// Two linear layers back to back, for sm_90a: a widening one and the narrowing one after it, as in
// an MLP, or where one residual bottleneck ends and the next begins.
//
// Each warpgroup holds 64 rows of the input in registers. It makes the wide result 64 channels at a
// time, and at once multiplies those with the second layer's weights, so that result is never read
// from memory. One thread feeds the weights through a ring, or loads them once if they all fit.
//
// Config: Input, Middle, channels, middle_channels, tile_filters, warpgroups, stages, cell_stages,
// stores_middle, consumer_registers, producer_registers. The first layer's `Epilogue` and `wgmma`
// are in `first`.
#include "cuda/fused/register_wgmma.cuh"
#include "cuda/gemm/async_copy.cuh"
#include "cuda/gemm/tile_epilogue.cuh"

constexpr int consumer_threads = Config::warpgroups * warpgroup_size;
constexpr int tile_rows = 64 * Config::warpgroups;
constexpr int row_bytes = RowFragments::row_bytes;
constexpr int input_bytes = Config::channels * sizeof(Config::Input);
constexpr int input_blocks = ceil_div(input_bytes, row_bytes);

constexpr int chunk_channels = 64;
constexpr int chunks = Config::middle_channels / chunk_channels;
constexpr int block_channels = row_bytes / sizeof(Config::Middle);
constexpr int chunk_blocks = chunk_channels / block_channels;
/// A thread's channels in a block.
constexpr int middle_run = block_channels / 4;

constexpr int first_weight_bytes = input_blocks * chunk_channels * row_bytes;
constexpr int stage_bytes = first_weight_bytes + chunk_blocks * Config::tile_filters * row_bytes;
/// The first layer's residual comes through a ring too, in which each thread has its own places.
constexpr int cell_stage_bytes = 2 * chunk_blocks * consumer_threads * 16;
constexpr bool keeps_weights = Config::stages == chunks;

using Ring = RingPosition<Config::stages>;
using Finisher = TileEpilogue<1, Config::tile_filters / filter_group, 16, SuccessiveRows<16>>;

/// The layout of shared memory.
struct Shared {
  char* base;

  INLINE u32 weights(int stage) const { return shared_address(base) + stage * stage_bytes; }
  INLINE char* cells(int stage) const {
    return base + Config::stages * stage_bytes + stage * cell_stage_bytes;
  }
  INLINE Barrier filled(int stage) const {
    return {shared_address(cells(Config::cell_stages)) + 8 * stage};
  }
  INLINE Barrier emptied(int stage) const { return filled(Config::stages + stage); }
};

INLINE u32 count_tiles(const ConvParams& p) { return ceil_div(p.rows, tile_rows); }

INLINE void produce(const ConvParams& p, Shared shared) {
  Ring ring;
  for (u32 tile = blockIdx.x; tile < count_tiles(p); tile += gridDim.x) {
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk, ring.advance()) {
      shared.emptied(ring.stage).wait(ring.parity ^ 1);
      shared.filled(ring.stage).arrive_expecting(stage_bytes);
      copy_bulk(shared.weights(ring.stage),
                static_cast<const char*>(p.weights) + chunk * stage_bytes, stage_bytes,
                shared.filled(ring.stage));
    }
    if (keeps_weights) break;
  }
  prefetch_next_weights(p);
}

/// One warp's work. It asks for what it reads from memory some chunks ahead.
class Consumer {
 public:
  INLINE Consumer(const ConvParams& p, const first::Epilogue& epilogue, Shared shared)
      : p_(p), epilogue_(epilogue), shared_(shared) {}

  INLINE SuccessiveRows<16> rows_of(u32 tile) const {
    const u32 last = count_tiles(p_) - 1;
    const u32 place = p_.is_reversed ? last - min(tile, last) : min(tile, last);
    return {int(place * tile_rows + threadIdx.x / warp_size * 16), p_.rows};
  }

  INLINE void load_input(SuccessiveRows<16> rows) {
#pragma unroll
    for (int i = 0; i < 2 * input_blocks; ++i) {
      input_[i / 2].load<input_bytes>(i % 2, input_row(rows.readable(i % 2)), i / 2);
    }
  }

  INLINE void fetch_cells(SuccessiveRows<16> rows, int chunk, int stage) const {
#pragma unroll
    for (int i = 0; i < 2 * chunk_blocks; ++i) {
      const auto copy = [&](const void* from) {
        copy_async_part<16>(shared_address(cell_place(stage, i / 2, i % 2)), from, 16);
      };
      epilogue_.for_each_cell_input(rows.readable(i % 2), channel_of(chunk, i / 2), copy);
    }
    commit_copies();
  }

  INLINE void multiply_tile(Finisher::Sums& sums, SuccessiveRows<16> rows,
                            SuccessiveRows<16> next_rows) {
    OverflowWatch watch;
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk, ring_.advance()) {
      const u32 weights = shared_.weights(ring_.stage);
      shared_.filled(ring_.stage).wait(keeps_weights ? 0 : ring_.parity);
      first::Accumulator middle_sums[1][chunk_channels / 2];
      start_product<chunk_channels>(input_, weights, [&](const auto& left, u64 right, int i) {
        first::wgmma<false>(middle_sums[0], left, right, i > 0);
      });
      Columns columns[chunk_blocks];
#pragma unroll
      for (int block = 0; block < chunk_blocks; ++block) {
        columns[block] = epilogue_.load_columns<middle_run>(channel_of(chunk, block));
      }
      wait_for_copies<larger(Config::cell_stages - 1, 0)>();
      wgmma_wait<0>();
      pin_sums(middle_sums);
      if (chunk + 1 == chunks) load_input(next_rows);

      RowFragments middle[chunk_blocks];
      finish_chunk(middle_sums, columns, rows, chunk, middle, watch);
      start_product<Config::tile_filters>(middle, weights + first_weight_bytes,
                                          [&](const auto& left, u64 right, int i) {
                                            wgmma<false>(sums[0], left, right, i > 0 || chunk > 0);
                                          });
      if constexpr (Config::cell_stages > 0) {
        const int ahead = chunk + Config::cell_stages;
        fetch_cells(ahead < chunks ? rows : next_rows, ahead % chunks, cell_ring_.stage);
        cell_ring_.advance();
      }
      wgmma_wait<0>();
      pin_sums(sums);
      if (!keeps_weights && threadIdx.x % warp_size == 0) shared_.emptied(ring_.stage).arrive();
    }
    watch.report(epilogue_.fault);
  }

 private:
  using Columns = first::Epilogue::Columns<middle_run>;
  using Cells = first::Epilogue::Cells<middle_run>;

  static INLINE int channel_of(int chunk, int block) {
    return chunk * chunk_channels + block * block_channels + threadIdx.x % 4 * middle_run;
  }

  INLINE const Config::Input* input_row(int row) const {
    return static_cast<const Config::Input*>(p_.input) + row * p_.input_strides[2];
  }

  INLINE const Cells* cell_place(int stage, int block, int side) const {
    const int place = (2 * block + side) * consumer_threads + threadIdx.x;
    return reinterpret_cast<const Cells*>(shared_.cells(stage) + 16 * place);
  }

  INLINE void finish_chunk(const first::Accumulator (&sums)[1][chunk_channels / 2],
                           const Columns (&columns)[chunk_blocks], SuccessiveRows<16> rows,
                           int chunk, RowFragments (&middle)[chunk_blocks],
                           OverflowWatch& watch) const {
    using Run = Packed<Config::Middle, middle_run>;
#pragma unroll
    for (int block = 0; block < chunk_blocks; ++block) {
      const int channel = channel_of(chunk, block);
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        float run[middle_run];
        gather_run(sums, side, block, run);
        float results[middle_run];
        const Cells cells = *cell_place(cell_ring_.stage, block, side);
        epilogue_.compute(run, columns[block], cells, results, rows.has(side), watch);
        const Run packed = Run::from(results);
        middle[block].set(side, packed);
        if (!Config::stores_middle || !rows.has(side)) continue;
        *reinterpret_cast<Run*>(epilogue_.output + rows[side] * epilogue_.output_stride + channel) =
            packed;
      }
      pin_sums(middle[block].operands);
    }
  }

  const ConvParams& p_;
  const first::Epilogue& epilogue_;
  Shared shared_;
  Ring ring_;
  RowFragments input_[input_blocks];
  RingPosition<Config::cell_stages> cell_ring_;
};

INLINE void consume(const ConvParams& p, const first::Epilogue& first_epilogue,
                    const Epilogue& epilogue, Shared shared) {
  Consumer consumer(p, first_epilogue, shared);
  const ConcurrentGroupMember member(p.follows_in_group);
  consumer.load_input(consumer.rows_of(blockIdx.x));
#pragma unroll
  for (int chunk = 0; chunk < Config::cell_stages; ++chunk) {
    consumer.fetch_cells(consumer.rows_of(blockIdx.x), chunk, chunk);
  }
  for (u32 tile = blockIdx.x; tile < count_tiles(p); tile += gridDim.x) {
    const SuccessiveRows<16> rows = consumer.rows_of(tile);
    Finisher::Sums sums;
    consumer.multiply_tile(sums, rows, consumer.rows_of(tile + gridDim.x));
    Finisher(epilogue, rows, 0, p.filters).finish(sums);
  }
  wait_for_copies<0>();
}

/// `p` is the first layer's, but has the second's `filters`.
extern "C" __global__ void __launch_bounds__(consumer_threads + warpgroup_size, 1)
    gemm_pair(const __grid_constant__ ConvParams p,
              const __grid_constant__ first::Epilogue first_epilogue,
              const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{memory};
  if (threadIdx.x == consumer_threads) {
    init_ring_barriers<Config::stages>(shared, consumer_threads / warp_size);
    Barrier::publish_inits();
  }
  __syncthreads();
  if (threadIdx.x >= consumer_threads) {
    if constexpr (Config::warpgroups > 1) give_up_registers<Config::producer_registers>();
    if (is_elected_in_warp(consumer_threads / warp_size)) produce(p, shared);
  } else {
    if constexpr (Config::warpgroups > 1) claim_registers<Config::consumer_registers>();
    consume(p, first_epilogue, epilogue, shared);
  }
}
