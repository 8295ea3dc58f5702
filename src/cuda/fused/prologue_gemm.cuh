// A linear layer with the element-wise step before it, for sm_90a.
//
// Each warpgroup has 64 rows. Its threads fetch their own pieces of the input some stages ahead,
// across tiles too, put them through the prologue, and hand them to wgmma in registers. One thread
// feeds the weights through a ring.
//
// Config: Input, channels, tile_filters, warpgroups, stages, resident_blocks.
#include "cuda/fused/register_wgmma.cuh"
#include "cuda/gemm/async_copy.cuh"
#include "cuda/gemm/tile_epilogue.cuh"

constexpr int consumer_threads = Config::warpgroups * warpgroup_size;
constexpr int tile_rows = 64 * Config::warpgroups;
constexpr int row_bytes = RowFragments::row_bytes;
constexpr int block_channels = row_bytes / sizeof(Config::Input);
/// A stage holds a chunk of K, which is two blocks.
constexpr int chunk_blocks = 2;
constexpr int chunks = ceil_div(Config::channels, chunk_blocks* block_channels);
constexpr int block_weight_bytes = Config::tile_filters * row_bytes;
constexpr int weight_bytes = chunk_blocks * block_weight_bytes;
constexpr int stage_bytes = weight_bytes + chunk_blocks * tile_rows * row_bytes;

using Ring = RingPosition<Config::stages>;
using Rows = SuccessiveRows<16>;
using Finisher = TileEpilogue<1, Config::tile_filters / filter_group, 16, Rows>;
using Piece = Packed<Config::Input, run_length>;

/// The layout of shared memory.
struct Shared {
  char* base;

  INLINE u32 weights(int stage) const { return shared_address(base) + stage * stage_bytes; }
  INLINE Piece* own_piece(int stage, int block, int side) const {
    auto* pieces = reinterpret_cast<Piece*>(base + stage * stage_bytes + weight_bytes);
    return pieces + (2 * block + side) * consumer_threads + threadIdx.x;
  }
  INLINE Barrier filled(int stage) const { return {weights(Config::stages) + 8 * stage}; }
  INLINE Barrier emptied(int stage) const { return filled(Config::stages + stage); }
};

struct Tiles {
  INLINE explicit Tiles(const ConvParams& p)
      : p(p),
        across(ceil_div(p.filters, Config::tile_filters)),
        count(ceil_div(p.rows, tile_rows) * across) {}

  INLINE u32 place(u32 tile) const { return p.is_reversed ? count - 1 - tile : tile; }
  INLINE int first_filter(u32 tile) const { return place(tile) % across * Config::tile_filters; }
  INLINE Rows warp_rows(u32 tile) const {
    return {int(place(tile) / across * tile_rows + threadIdx.x / warp_size * 16), p.rows};
  }

  const ConvParams& p;
  u32 across;
  u32 count;
};

INLINE void produce(const ConvParams& p, Shared shared) {
  const Tiles tiles(p);
  Ring ring;
  for (u32 tile = blockIdx.x; tile < tiles.count; tile += gridDim.x) {
    const int first_filter = tiles.first_filter(tile);
    const int bytes = min(Config::tile_filters, p.padded_filters - first_filter) * row_bytes;
    const char* from = static_cast<const char*>(p.weights) + first_filter * row_bytes;
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk, ring.advance()) {
      shared.emptied(ring.stage).wait(ring.parity ^ 1);
      shared.filled(ring.stage).arrive_expecting(chunk_blocks * bytes);
      for (int block = 0; block < chunk_blocks; ++block, from += p.padded_filters * row_bytes) {
        copy_bulk(shared.weights(ring.stage) + block * block_weight_bytes, from, bytes,
                  shared.filled(ring.stage));
      }
    }
  }
  prefetch_next_weights(p);
}

INLINE int own_channel(int chunk, int block) {
  return (chunk * chunk_blocks + block) * block_channels + threadIdx.x % 4 * run_length;
}

INLINE bool is_channel(int channel) {
  return Config::channels % (chunk_blocks * block_channels) == 0 || channel < Config::channels;
}

/// Goes through the chunks of this block's tiles, and copies a thread's pieces of each.
class InputFetcher {
 public:
  INLINE InputFetcher(const Tiles& tiles, Shared shared) : tiles_(tiles), shared_(shared) {}

  INLINE void fetch_next(int stage) {
    if (tile_ < tiles_.count) copy_chunk(stage);
    commit_copies();
    if (++chunk_ < chunks) return;
    chunk_ = 0;
    tile_ += gridDim.x;
  }

 private:
  INLINE void copy_chunk(int stage) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (chunk_ == 0) {
        const i64 row = tiles_.warp_rows(tile_).readable(side);
        rows_[side] =
            static_cast<const Config::Input*>(tiles_.p.input) + row * tiles_.p.input_strides[2];
      }
#pragma unroll
      for (int block = 0; block < chunk_blocks; ++block) {
        const int channel = own_channel(chunk_, block);
        if (!is_channel(channel)) continue;
        copy_async_part<16>(shared_address(shared_.own_piece(stage, block, side)),
                            rows_[side] + channel, 16);
      }
    }
  }

  const Tiles& tiles_;
  Shared shared_;
  u32 tile_ = blockIdx.x;
  int chunk_ = 0;
  const Config::Input* rows_[2];
};

/// Beyond the last channel there are zeros.
INLINE void prepare_chunk(const prologue::Epilogue& prologue, Shared shared, int stage, Rows rows,
                          int chunk, RowFragments (&left)[chunk_blocks], OverflowWatch& watch) {
#pragma unroll
  for (int block = 0; block < chunk_blocks; ++block) {
    const bool is_there = is_channel(own_channel(chunk, block));
    const int channel = is_there ? own_channel(chunk, block) : 0;
    const auto columns = prologue.load_columns<run_length>(channel);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const auto cells = prologue.load_cells<run_length>(rows.readable(side), channel);
      const Piece piece = *shared.own_piece(stage, block, side);
      float values[run_length];
#pragma unroll
      for (int i = 0; i < run_length; ++i) values[i] = piece[i];
      float results[run_length];
      prologue.compute(values, columns, cells, results, is_there, watch);
      left[block].set(side, is_there ? Piece::from(results) : Piece{});
    }
    pin_sums(left[block].operands);
  }
}

INLINE void consume(const ConvParams& p, const prologue::Epilogue& prologue,
                    const Epilogue& epilogue, Shared shared) {
  const Tiles tiles(p);
  InputFetcher fetcher(tiles, shared);
  const ConcurrentGroupMember member(p.follows_in_group);
#pragma unroll 1
  for (int stage = 0; stage < Config::stages; ++stage) fetcher.fetch_next(stage);
  Ring ring;
  OverflowWatch watch;
  for (u32 tile = blockIdx.x; tile < tiles.count; tile += gridDim.x) {
    const Rows rows = tiles.warp_rows(tile);
    Finisher::Sums sums;
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk, ring.advance()) {
      wait_for_copies<Config::stages - 1>();
      RowFragments left[chunk_blocks];
      prepare_chunk(prologue, shared, ring.stage, rows, chunk, left, watch);
      shared.filled(ring.stage).wait(ring.parity);
      start_product<Config::tile_filters>(left, shared.weights(ring.stage),
                                          [&](const auto& slice, u64 right, int i) {
                                            wgmma<false>(sums[0], slice, right, i > 0 || chunk > 0);
                                          });
      fetcher.fetch_next(ring.stage);
      wgmma_wait<0>();
      pin_sums(sums);
      if (threadIdx.x % warp_size == 0) shared.emptied(ring.stage).arrive();
    }
    Finisher(epilogue, rows, tiles.first_filter(tile), p.filters).finish(sums);
  }
  watch.report(prologue.fault);
}

/// `p` is the layer's, but has the prologue's matrix as its input.
extern "C" __global__ void __launch_bounds__(consumer_threads + warp_size, Config::resident_blocks)
    prologue_gemm(const __grid_constant__ ConvParams p,
                  const __grid_constant__ prologue::Epilogue prologue,
                  const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{memory};
  if (threadIdx.x == consumer_threads) {
    init_ring_barriers<Config::stages>(shared, consumer_threads / warp_size);
    Barrier::publish_inits();
  }
  __syncthreads();
  if (threadIdx.x < consumer_threads) {
    consume(p, prologue, epilogue, shared);
  } else if (is_elected_in_warp(consumer_threads / warp_size)) {
    produce(p, shared);
  }
}
