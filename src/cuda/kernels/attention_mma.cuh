// Attention in one pass on mma.sync. Each warp takes 16 queries, and keeps a running softmax while
// tiles of keys and values stream through shared memory.
//
// Config, besides attention_common.cuh's: warps, tile_keys, mask_varies_by_query,
// mask_is_contiguous.
#include "ampere.cuh"
#include "attention_common.cuh"

constexpr int threads = Config::warps * warp_size;
constexpr int block_queries = 16 * Config::warps;
constexpr int slices = ceil_div(Config::depth, 16);
constexpr int value_slices = ceil_div(Config::value_depth, 16);
// 16 bytes of padding spread a column over all banks.
constexpr int row_bytes = 32 * larger(slices, value_slices) + 16;
constexpr int tile_bytes = Config::tile_keys * row_bytes;
constexpr int mask_rows = Config::mask_varies_by_query ? 2 : 1;

/// Copies `Rows` rows from `first` on, with zeros beyond `count` rows and `Columns` columns.
template <int Rows, int Columns>
INLINE void load_rows(u32 to, const half* matrix, i64 stride, int first, int count) {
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

INLINE float fast_exp(float x) {
  x *= 1.44269504f;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// A thread holds two rows, 8 apart. In each run of four sums, the first two are the upper row's.
struct Queries {
  u32 fragments[slices][4];
  const Config::Mask* masks[mask_rows];
  float peaks[2];
  float totals[2];
  float sums[8 * value_slices];

  /// Takes `Keys` keys from `first_key` on. Unless `IsWhole`, some may lie beyond the last.
  template <int Keys, bool IsWhole>
  INLINE void attend(const AttentionParams& p, u32 keys, u32 values, int first_key) {
    const auto key_of = [&](int i) {
      return int(first_key + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
    };
    float offsets[Keys / 2];
#pragma unroll
    for (int i = 0; Config::has_mask && i < Keys / 2; ++i) {
      const int key = IsWhole ? key_of(i) : min(key_of(i), p.keys - 1);
      const int row = i / 2 % 2;
      offsets[i] = row < mask_rows
                       ? widen(masks[row % mask_rows]
                                    [key * (Config::mask_is_contiguous ? 1 : p.mask.strides[3])])
                       : offsets[larger(i - 2, 0)];
    }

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
#pragma unroll
    for (int i = 0; i < Keys / 2; ++i) {
      scores[i] = Config::has_mask ? scores[i] * p.scale + offsets[i] : scores[i] * p.scale;
      if (!IsWhole && key_of(i) >= p.keys) scores[i] = -infinity();
    }
    to_weights(scores);

    const FragmentLane left = FragmentLane::of_left();
#pragma unroll
    for (int n = 0; n < Keys / 16; ++n) {
      u32 a[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        a[i] = pack_halves(scores[8 * n + 2 * i], scores[8 * n + 2 * i + 1]);
#pragma unroll
      for (int slice = 0; slice < value_slices; ++slice) {
        u32 b[4];
        load_transposed_matrices(
            b, values + (16 * n + left.row) * row_bytes + (2 * slice + left.piece) * 16);
        multiply_add(&sums[8 * slice], a, b);
      }
    }
  }

  /// Turns scores into weights, and rescales what has been summed so far to the new peaks.
  template <int Count>
  INLINE void to_weights(float (&scores)[Count]) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto in_row = [&](int i) { return i / 2 * 4 + 2 * row + i % 2; };
      float peak = peaks[row];
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) peak = fmaxf(peak, scores[in_row(i)]);
      peak = reduce_lanes<4>(peak, Larger());
      const float shift = shift_for(peak);
      const float decay = fast_exp(peaks[row] - shift);
      peaks[row] = peak;
      totals[row] *= decay;
#pragma unroll
      for (int i = 0; i < 4 * value_slices; ++i) sums[in_row(i)] *= decay;
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        totals[row] += scores[in_row(i)] = fast_exp(scores[in_row(i)] - shift);
      }
    }
  }
};

/// Halves pass through the warp's own rows of shared memory, to leave in 16-byte pieces.
INLINE void write_results(const AttentionParams& p, const Queries& queries, Config::Output* output,
                          int first_query, char* rows) {
  constexpr bool is_staged = sizeof(Config::Output) == 2;
  const int lane = threadIdx.x % warp_size;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int row = lane / 4 + 8 * side;
    const Normaliser normalise(reduce_lanes<4>(queries.totals[side], Sum()), p.keys);
    Config::Output* target = is_staged ? reinterpret_cast<Config::Output*>(rows + row * row_bytes)
                                       : output + (first_query + row) * p.output.strides[2];
#pragma unroll
    for (int n = 0; n < Config::value_depth / 8; ++n) {
      const float* sums = &queries.sums[4 * n + 2 * side];
      const float pair[2] = {normalise(sums[0]), normalise(sums[1])};
      if (is_staged || first_query + row < p.queries) store(target + 8 * n + lane % 4 * 2, pair);
    }
  }
  if constexpr (is_staged) {
    __syncwarp();
    constexpr int pieces = Config::value_depth / 8;
#pragma unroll
    for (int pass = 0; pass < ceil_div(16 * pieces, warp_size); ++pass) {
      const int row = (pass * warp_size + lane) / pieces;
      const int piece = (pass * warp_size + lane) % pieces;
      if (row >= 16 || first_query + row >= p.queries) break;
      reinterpret_cast<uint4*>(output + (first_query + row) * p.output.strides[2])[piece] =
          reinterpret_cast<const uint4*>(rows + row * row_bytes)[piece];
    }
  }
}

extern "C" __global__ void __launch_bounds__(threads)
    attention_mma(const __grid_constant__ AttentionParams p) {
  extern __shared__ __align__(16) char memory[];
  const u32 query_rows = shared_address(memory);
  const auto keys_of = [&](int tile) {
    return query_rows + block_queries * row_bytes + tile % 2 * 2 * tile_bytes;
  };
  const Head head(p, block_queries);
  const auto load_tile = [&](int tile) {
    const int first = tile * Config::tile_keys;
    if (first < p.keys) {
      load_rows<Config::tile_keys, Config::depth>(keys_of(tile), head.matrix<half>(p.k),
                                                  p.k.strides[2], first, p.keys);
      load_rows<Config::tile_keys, Config::value_depth>(
          keys_of(tile) + tile_bytes, head.matrix<half>(p.v), p.v.strides[2], first, p.keys);
    }
    commit_copies();
  };
  const int warp_row = threadIdx.x / warp_size * 16;
  const int first_query = head.first_query + warp_row;
  Queries queries = {.peaks = {-infinity(), -infinity()}};
#pragma unroll
  for (int row = 0; Config::has_mask && row < mask_rows; ++row) {
    const int query = min(int(first_query + threadIdx.x % warp_size / 4 + 8 * row), p.queries - 1);
    queries.masks[row] = head.matrix<Config::Mask>(p.mask) + query * p.mask.strides[2];
  }

  wait_for_previous_step();
  load_rows<block_queries, Config::depth>(query_rows, head.matrix<half>(p.q), p.q.strides[2],
                                          head.first_query, p.queries);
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
      queries.attend<Config::tile_keys, true>(p, keys, keys + tile_bytes, first);
      continue;
    }
    for (int done = 0; first + done < p.keys; done += 16) {
      const u32 rest = keys + done * row_bytes;
      queries.attend<16, false>(p, rest, rest + tile_bytes, first + done);
    }
  }
  write_results(p, queries, head.matrix<Config::Output>(p.output), first_query,
                memory + warp_row * row_bytes);
}
