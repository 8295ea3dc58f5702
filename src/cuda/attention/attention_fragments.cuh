// How scores and results lie in the tensor cores' registers, and how they move to and from memory.
//
// A thread holds two queries, 8 apart. In each run of four sums, the first two are the upper one's,
// and four neighbouring lanes hold eight neighbouring columns.
#pragma once

#include "cuda/attention/attention_common.cuh"
#include "cuda/gemm/fragments.cuh"

/// The column of sum `i`, less the lane's own `lane_column`.
constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }
constexpr int row_of(int i) { return i / 2 % 2; }
/// The place of a row's sum `i`.
constexpr int in_row(int row, int i) { return i / 2 * 4 + 2 * row + i % 2; }
INLINE int lane_column() { return threadIdx.x % 4 * 2; }
/// The upper of the thread's two queries.
INLINE int upper_query(int warp_query) { return warp_query + threadIdx.x % warp_size / 4; }

/// The weights of 16 keys, as the left side of a product.
INLINE void pack_weights(u32 (&fragment)[4], const float* weights) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    fragment[i] = pack_pair<Config::Input>(weights[2 * i], weights[2 * i + 1]);
}

/// A thread's part of one bias that varies by query, for `Keys` keys. It stays as it was loaded
/// until it is added, so the loads can be in flight during the product of queries and keys.
template <class Bias, int Keys>
class BiasTile {
 public:
  using Type = typename Bias::Type;

  /// `matrix` is the head's.
  INLINE BiasTile(const AttentionParams& p, const Type* matrix, int query, int first_key) {
    const BiasParams& bias = p.biases[Bias::index];
    const int lane_key = first_key + threadIdx.x % 4 * width;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Type* start = matrix + min(query + 8 * row, p.queries - 1) * bias.stack.row_stride;
      if (Bias::is_always_aligned || bias.is_aligned) {
        load_vectors(pieces_[row], start + lane_key, p.keys - lane_key);
        continue;
      }
      const i64 stride = Bias::is_contiguous ? 1 : bias.stack.column_stride;
      load_elements(pieces_[row], start + lane_key * stride, stride, p.keys - lane_key);
    }
  }

  INLINE bool matters() const { return true; }

  INLINE void add_to(float (&scores)[Keys / 2]) {
#pragma unroll
    for (int i = 0; i < Keys / 2; ++i) {
      Piece& piece = pieces_[row_of(i)][column_of(i) / (4 * width)];
      const int place = column_of(i) % (4 * width) / 8 * 2 + i % 2;
      if constexpr (width == 8) {
        if (place == 0) trade(piece.pairs);
      }
      scores[i] += piece[place];
    }
  }

 private:
  /// A load touches a cache line for each of a warp's rows, so few wide ones pay for the trade.
  static constexpr int width = Bias::has_wide_loads && Keys % 32 == 0 ? 8 : 2;
  static constexpr int count = Keys / (4 * width);
  using Piece = Packed<Type, width>;

  /// A vector may reach beyond the `room` that is left of its row. Those keys are hidden later.
  static INLINE void load_vectors(Piece (&pieces)[count], const Type* first, int room) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      pieces[i] = load_or_zero<width>(first + 4 * width * i, 4 * width * i < room);
    }
    // Each of the four lanes asks for a line of the next tile.
    const int ahead = Keys + threadIdx.x % 4 * (128 / sizeof(Type));
    if (ahead < min(room, 2 * Keys)) prefetch_to_l2(first + ahead);
  }

  static INLINE void load_elements(Piece (&pieces)[count], const Type* first, i64 stride,
                                   int room) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      float values[width];
#pragma unroll
      for (int j = 0; j < width; ++j) {
        const int key = 4 * width * i + j;
        values[j] = load_or_zero<1>(first + key * stride, key < room)[0];
      }
      pieces[i] = Piece::from(values);
    }
  }

  Piece pieces_[2][count];
};

/// A bias that is the same for all queries, as a padding mask is, or an absent one. A warp's lanes
/// each hold a few keys' values, which in most tiles are all 0.
template <class Bias, int Keys>
  requires(!Bias::varies_by_query)
class BiasTile<Bias, Keys> {
 public:
  INLINE BiasTile(const AttentionParams& p, const typename Bias::Type* matrix, int /*query*/,
                  int first_key) {
#pragma unroll
    for (int i = 0; Bias::exists && i < count; ++i) {
      const int key = i * warp_size + threadIdx.x % warp_size;
      const i64 stride = Bias::is_contiguous ? 1 : p.biases[Bias::index].stack.column_stride;
      values_[i] = load_or_zero<1>(matrix + (first_key + key) * stride,
                                   key < Keys && first_key + key < p.keys);
    }
  }

  /// The whole warp gets the same answer.
  INLINE bool matters() const {
    bool has_any = false;
#pragma unroll
    for (int i = 0; Bias::exists && i < count; ++i) has_any |= values_[i][0] != 0;
    return Bias::exists && __any_sync(all_lanes, has_any);
  }

  INLINE void add_to(float (&scores)[Keys / 2]) const {
#pragma unroll
    for (int i = 0; Bias::exists && i < Keys / 4; ++i) {
      const int key = column_of(in_row(0, i));
      const float bias =
          __shfl_sync(all_lanes, values_[key / warp_size][0], key % warp_size + lane_column());
      scores[in_row(0, i)] += bias;
      scores[in_row(1, i)] += bias;
    }
  }

 private:
  static constexpr int count = ceil_div(Keys, warp_size);

  Packed<typename Bias::Type, 1> values_[count];
};

/// Four lanes hold 32 columns of a row. They trade pairs, so each writes a run of eight.
template <class Output>
INLINE void write_pairs(float (&pairs)[4][2], Output* row, int column, int end_column,
                        const AttentionParams& p, const Run& run) {
  const int lane = threadIdx.x % 4;
  if constexpr (Config::value_head_size % 8 != 0) {
    for (int i = 0; i < 8; ++i) {
      const int own = column + i / 2 * 8 + lane_column() + i % 2;
      if (own < end_column) write_result(row, own, pairs[i / 2][i % 2], p, run);
    }
  } else if constexpr (is_paired<Output>) {
    Packed<Output, 8> eight;
    for (int i = 0; i < 4; ++i) eight.pairs[i] = pack_pair<Output>(pairs[i][0], pairs[i][1]);
    trade(eight.pairs);
    if (column + 8 * lane < end_column)
      reinterpret_cast<Packed<Output, 8>*>(row + column)[lane] = eight;
  } else if constexpr (is_quantized_type<Output>) {
    u32 quantized[4];
    for (int i = 0; i < 4; ++i) {
      const int first = min(column + 8 * i, Config::value_head_size - 8) + lane_column();
      scale_for_quantization<Config::has_column_factors>(
          pairs[i], p.quantization, run.head * Config::value_head_size + first);
      quantized[i] = pack_quantized<Output>(pairs[i][0], pairs[i][1], 0, 0);
    }
    trade(quantized);
    const Packed<Output, 8> eight{__byte_perm(quantized[0], quantized[1], 0x5410),
                                  __byte_perm(quantized[2], quantized[3], 0x5410)};
    if (column + 8 * lane < end_column)
      reinterpret_cast<Packed<Output, 8>*>(row + column)[lane] = eight;
  } else {
    for (int i = 0; i < 4; ++i) {
      if (column + 8 * i < end_column) store(row + column + 8 * i + lane_column(), pairs[i]);
    }
  }
}
