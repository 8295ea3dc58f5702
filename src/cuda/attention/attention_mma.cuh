// FlashAttention on mma.sync. Each warp takes 16 queries, and keeps a running softmax while
// tiles of keys and values stream through shared memory.
//
// Config, besides attention_softmax.cuh's: warps, tile_keys.
#include "cuda/attention/attention_softmax.cuh"
#include "cuda/gemm/ampere.cuh"

constexpr int threads = Config::warps * warp_size;
constexpr int block_queries = 16 * Config::warps;
constexpr int slices = ceil_div(Config::head_size, 16);
constexpr int value_slices = ceil_div(Config::value_head_size, 16);
// 16 bytes of padding spread a column over all banks.
constexpr int row_bytes = 32 * larger(slices, value_slices) + 16;
constexpr int tile_bytes = Config::tile_keys * row_bytes;

/// Copies `Rows` rows from `first` on, with zeros beyond `count` rows and `Columns` columns.
template <int Rows, int Columns>
INLINE void load_rows(u32 to, const Config::Input* matrix, i64 stride, int first, int count) {
  constexpr int pieces = 2 * ceil_div(Columns, 16);
#pragma unroll
  for (int pass = 0; pass < ceil_div(Rows * pieces, threads); ++pass) {
    const u32 index = pass * threads + threadIdx.x;
    const int row = index / pieces;
    const int piece = index % pieces;
    const bool is_there = first + row < count && piece * 8 < Columns;
    if (row >= Rows) break;
    copy_async(to + row * row_bytes + piece * 16,
               is_there ? matrix + (first + row) * stride + piece * 8 : matrix, is_there);
  }
}

struct Queries {
  u32 fragments[slices][4];

  float sums[8 * value_slices];

  /// Takes `Keys` keys from `first_key` on. Unless `IsWhole`, some may lie beyond the last.
  template <int Keys, bool IsWhole>
  INLINE void attend(RunningSoftmax& softmax, u32 keys, u32 values, int first_key) {
    const auto mask = softmax.load_mask<Keys, IsWhole>(first_key);
    float scores[Keys / 2] = {};
    const FragmentLane right = FragmentLane::of_right();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
#pragma unroll
      for (int n = 0; n < Keys / 16; ++n) {
        u32 b[4];
        load_matrices(b, keys + (16 * n + right.row) * row_bytes + (2 * slice + right.piece) * 16);
        multiply_add(&scores[8 * n], fragments[slice], b);
      }
    }
    softmax.weigh(scores, mask, sums);

    const FragmentLane left = FragmentLane::of_left();
#pragma unroll
    for (int n = 0; n < Keys / 16; ++n) {
      u32 a[4];
      pack_weights(a, &scores[8 * n]);
#pragma unroll
      for (int slice = 0; slice < value_slices; ++slice) {
        u32 b[4];
        load_transposed_matrices(
            b, values + (16 * n + left.row) * row_bytes + (2 * slice + left.piece) * 16);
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
    return query_rows + block_queries * row_bytes + tile % 2 * 2 * tile_bytes;
  };
  const Head head(p, block_queries, block_number(p.is_reversed));
  const auto load_tile = [&](int tile) {
    const int first = tile * Config::tile_keys;
    if (first < p.keys) {
      load_rows<Config::tile_keys, Config::head_size>(
          keys_of(tile), head.matrix<Config::Input>(p.k), p.k.strides[2], first, p.keys);
      load_rows<Config::tile_keys, Config::value_head_size>(keys_of(tile) + tile_bytes,
                                                            head.matrix<Config::Input>(p.v),
                                                            p.v.strides[2], first, p.keys);
    }
    commit_copies();
  };
  const int warp_row = threadIdx.x / warp_size * 16;
  const int first_query = head.first_query + warp_row;
  Queries queries = {};
  RunningSoftmax softmax(p, head, first_query);

  wait_for_previous_step();
  load_rows<block_queries, Config::head_size>(query_rows, head.matrix<Config::Input>(p.q),
                                              p.q.strides[2], head.first_query, p.queries);
  load_tile(0);
  load_tile(1);
  wait_for_copies<1>();
  __syncthreads();
  const FragmentLane left = FragmentLane::of_left();
#pragma unroll
  for (int slice = 0; slice < slices; ++slice) {
    load_matrices(queries.fragments[slice],
                  query_rows + (warp_row + left.row) * row_bytes + (2 * slice + left.piece) * 16);
  }

  for (int tile = 0, first = 0; first < p.keys; ++tile, first += Config::tile_keys) {
    if (tile > 0) {
      wait_for_copies<0>();
      __syncthreads();
      load_tile(tile + 1);
    }
    if (first_query >= p.queries) continue;
    const u32 keys = keys_of(tile);
    if (first + Config::tile_keys <= p.keys) {
      queries.attend<Config::tile_keys, true>(softmax, keys, keys + tile_bytes, first);
      continue;
    }
    for (int done = 0; first + done < p.keys; done += 16) {
      const u32 rest = keys + done * row_bytes;
      queries.attend<16, false>(softmax, rest, rest + tile_bytes, first + done);
    }
  }
  softmax.write_results(queries.sums);
}
