// FlashAttention on mma.sync. Each warp takes 16 queries, and keeps a running softmax while
// tiles of keys and values stream through shared memory.
//
// Config, besides attention_softmax.cuh's: warps, tile_keys.
#include "cuda/attention/attention_softmax.cuh"
#include "cuda/gemm/ampere.cuh"

constexpr int threads = Config::warps * warp_size;
constexpr int block_queries = 16 * Config::warps;
constexpr int slices = ceil_div(Config::head_size, 16);
constexpr int value_slices = ceil_div(Config::part_width, 16);
// 16 bytes of padding spread a column over all banks.
constexpr int row_bytes = 32 * slices + 16;
constexpr int value_row_bytes = 32 * value_slices + 16;
constexpr int key_tile_bytes = Config::tile_keys * row_bytes;
constexpr int stage_bytes = key_tile_bytes + Config::tile_keys * value_row_bytes;
/// Wider queries are read from shared memory for each tile, which leaves the registers to the sums.
constexpr bool holds_queries = slices + value_slices <= 16;

template <int Rows, int RowBytes>
using RowCopies = StageCopies<ceil_div(Rows*(RowBytes / 16 - 1), threads)>;

/// Copies `Rows` rows from `first` on, with zeros beyond `count` rows and `columns` columns.
template <int Rows, int RowBytes>
INLINE RowCopies<Rows, RowBytes> load_rows(u32 to, const Config::Input* matrix, i64 stride,
                                           int first, int count, int columns) {
  constexpr int pieces = RowBytes / 16 - 1;
  RowCopies<Rows, RowBytes> copies;
#pragma unroll
  for (int pass = 0; pass < ceil_div(Rows * pieces, threads); ++pass) {
    const u32 index = pass * threads + threadIdx.x;
    const int row = index / pieces;
    const int piece = index % pieces;
    const bool is_there = first + row < count && piece * 8 < columns;
    if (row >= Rows) break;
    copies.start(pass, to + row * RowBytes + piece * 16,
                 is_there ? matrix + (first + row) * stride + piece * 8 : matrix,
                 is_there ? min(2 * columns - 16 * piece, 16) : 0);
  }
  return copies;
}

struct TileCopies {
  INLINE void land() {
    keys.land();
    values.land();
  }

  RowCopies<Config::tile_keys, row_bytes> keys;
  RowCopies<Config::tile_keys, value_row_bytes> values;
};

struct Queries {
  /// Where the lane's row of the first slice lies.
  u32 address;
  u32 fragments[holds_queries ? slices : 1][4];
  float sums[8 * value_slices];

  INLINE void load(u32 warp_rows) {
    const FragmentLane left = FragmentLane::of_left();
    address = warp_rows + left.row * row_bytes + left.piece * 16;
#pragma unroll
    for (int slice = 0; holds_queries && slice < slices; ++slice) {
      load_matrices(fragments[slice], address + 32 * slice);
    }
  }

  /// Takes `Keys` keys from `first_key` on.
  template <int Keys>
  INLINE void attend(RunningSoftmax& softmax, u32 keys, u32 values, int first_key) {
    BiasTiles<Keys> biases = softmax.load_biases<Keys>(first_key);
    float scores[Keys / 2] = {};
    const FragmentLane right = FragmentLane::of_right();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      u32(&a)[4] = fragments[holds_queries ? slice : 0];
      if (!holds_queries) load_matrices(a, address + 32 * slice);
#pragma unroll
      for (int n = 0; n < Keys / 16; ++n) {
        u32 b[4];
        load_matrices(b, keys + (16 * n + right.row) * row_bytes + (2 * slice + right.piece) * 16);
        multiply_add(&scores[8 * n], a, b);
      }
    }
    softmax.weigh<false>(scores, biases, first_key).apply(sums);

    const FragmentLane left = FragmentLane::of_left();
#pragma unroll
    for (int n = 0; n < Keys / 16; ++n) {
      u32 a[4];
      pack_weights(a, &scores[8 * n]);
#pragma unroll
      for (int slice = 0; slice < value_slices; ++slice) {
        u32 b[4];
        load_transposed_matrices(
            b, values + (16 * n + left.row) * value_row_bytes + (2 * slice + left.piece) * 16);
        multiply_add(&sums[8 * slice], a, b);
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(threads)
    attention_mma(const __grid_constant__ AttentionParams p) {
  extern __shared__ __align__(16) char memory[];
  const u32 query_rows = shared_address(memory);
  const auto keys_of = [&](int tile) {
    return query_rows + block_queries * row_bytes + tile % 2 * stage_bytes;
  };
  const Run run(p, block_queries, block_number(p.is_reversed));
  const int warp_row = threadIdx.x / warp_size * 16;
  const int first_query = run.first_query + warp_row;

  wait_for_previous_step();
  const SeenKeys seen(p, run);
  const KeyRange range = seen.by_any(p, run.first_query, block_queries);
  const auto load_tile = [&](int tile) {
    const int first = range.begin + tile * Config::tile_keys;
    TileCopies copies;
    if (first < range.end) {
      copies.keys = load_rows<Config::tile_keys, row_bytes>(
          keys_of(tile), run.matrix<Config::Input, Config::key_group>(p.k), p.k.row_stride, first,
          range.end, Config::head_size);
      copies.values = load_rows<Config::tile_keys, value_row_bytes>(
          keys_of(tile) + key_tile_bytes,
          run.matrix<Config::Input, Config::value_group>(p.v) + run.first_column, p.v.row_stride,
          first, range.end, Config::value_head_size - run.first_column);
    }
    commit_copies();
    return copies;
  };
  load_rows<block_queries, row_bytes>(query_rows, run.matrix<Config::Input>(p.q), p.q.row_stride,
                                      run.first_query, p.queries, Config::head_size)
      .land();
  load_tile(0).land();
  load_tile(1).land();
  RunningSoftmax softmax(p, run, seen, first_query);
  const KeyRange own = seen.by_any(p, first_query, 16);
  Queries queries = {};
  wait_for_copies<1>();
  __syncthreads();
  queries.load(query_rows + warp_row * row_bytes);

  const auto attend_tile = [&](int tile, int first) {
    if (first_query >= p.queries || first + Config::tile_keys <= own.begin) return;
    const u32 keys = keys_of(tile);
    const u32 values = keys + key_tile_bytes;
    if (first + Config::tile_keys <= own.end) {
      return queries.attend<Config::tile_keys>(softmax, keys, values, first);
    }
    for (int done = 0; first + done < own.end; done += 16) {
      queries.attend<16>(softmax, keys + done * row_bytes, values + done * value_row_bytes,
                         first + done);
    }
  };
  for (int tile = 0, first = range.begin; first < range.end; ++tile, first += Config::tile_keys) {
    TileCopies next;
    if (tile > 0) {
      wait_for_copies<0>();
      __syncthreads();
      next = load_tile(tile + 1);
    }
    attend_tile(tile, first);
    next.land();
  }
  softmax.write_results(queries.sums);
}
