// A linear layer in 16 bits for a few rows, as in decoding, where reading the weights is all the
// work. They go from global memory straight to the tensor cores, as their left side. A tile is
// 16 filters of up to 32 rows, and a block's warps take turns with its chunks of K. The order
// within a chunk is free, as long as both sides agree. A block takes several tiles of the same
// rows, so that its loads never pause. Fetching the next layer's weights into the L2 cache made it
// slower.
//
// Config: Input, channels, warps, row_blocks.
#include "cuda/gemm/gemv_norm.cuh"
#include "cuda/gemm/gemv_weights.cuh"

constexpr int threads = Config::warps * warp_size;
constexpr int tile_filters = 16;
constexpr int tile_rows = 8 * Config::row_blocks;
constexpr int chunks = ceil_div(Config::channels, chunk_length);
constexpr int turns = ceil_div(chunks, Config::warps);
constexpr int rounds = ceil_div(turns, WeightChunk::most_in_flight);
constexpr int in_flight = ceil_div(turns, rounds);
constexpr bool is_even = Config::channels == rounds * in_flight * Config::warps * chunk_length;

/// The halves of a chunk have sums of their own, so that their products overlap.
using Sums = float[2][Config::row_blocks][4];
using InputRows = const Config::Input * [Config::row_blocks];

INLINE int chunk_at(int turn) { return turn * Config::warps + threadIdx.x / warp_size; }

INLINE void load_chunk(WeightChunk& weights, const ConvParams& p, int first_filter, int turn) {
  if (!is_even) weights = {};
  if (is_even || chunk_at(turn) < chunks) weights.load(p, first_filter, chunk_at(turn));
}

INLINE void multiply(Sums& sums, const WeightChunk& weights, const InputRows& rows, int turn) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int k = chunk_at(turn) * chunk_length + half * 32 + threadIdx.x % 4 * 8;
    const auto upper = weights.run(half, 0);
    const auto lower = weights.run(half, 1);
#pragma unroll
    for (int i = 0; i < Config::row_blocks; ++i) {
      const auto input = load_or_zero<8>(rows[i] + k, is_even || k < Config::channels);
#pragma unroll
      for (int pair = 0; pair < 4; pair += 2) {
        const u32 a[] = {upper.pairs[pair], lower.pairs[pair], upper.pairs[pair + 1],
                         lower.pairs[pair + 1]};
        mma_sync(sums[half][i], a, input.pairs + pair);
      }
    }
  }
}

/// Waits for the input, normalises it if it has to, and finds the lane's rows.
INLINE void find_input(InputRows& rows, const ConvParams& p, const GemvParams& gemv,
                       int first_row) {
  extern __shared__ __align__(16) Config::Input normalized[];
  const auto* input = static_cast<const Config::Input*>(p.input);
  i64 stride = p.input_strides[2];
  const bool has_input = p.follows_in_group || gemv.has_first_input_early;
  if (RowNormalizer::fits && gemv.normalizes) {
    const RowNormalizer normalizer(gemv);
    wait_for_inputs(has_input);
    for (int row = 0; row < p.rows; ++row) {
      normalizer.normalize(input + row * stride, normalized + row * RowNormalizer::row_stride);
      __syncthreads();
    }
    input = normalized;
    stride = RowNormalizer::row_stride;
  } else {
    wait_for_inputs(has_input);
  }
#pragma unroll
  for (int i = 0; i < Config::row_blocks; ++i) {
    rows[i] =
        input + min(first_row + 8 * i + int(threadIdx.x % warp_size / 4), p.rows - 1) * stride;
  }
}

/// Adds up the warps' sums, a thread for each result.
class Finisher {
 public:
  /// With two, a tile needs only one barrier.
  static constexpr int buffers = Config::row_blocks == 1 ? 2 : 1;

  INLINE Finisher(const ConvParams& p, const Epilogue& epilogue, int first_row, int first_filter)
      : p_(p),
        epilogue_(epilogue),
        first_row_(first_row),
        filter_(WeightChunk::filter_at(first_filter + threadIdx.x % tile_filters)) {}

  INLINE void fetch_operands() {
    if (!has(0)) return;
    columns_ = epilogue_.load_columns<1>(filter_);
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (has(pass)) cells_[pass] = epilogue_.load_cells<1>(first_row_ + row(pass), filter_);
    }
  }

  INLINE void finish(const Sums& sums, int buffer) const {
    __shared__ float memory[buffers][Config::warps][tile_rows][tile_filters + 4];
    auto& of_warp = memory[buffer];
    if (buffers == 1) __syncthreads();
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int i = 0; i < 4 * Config::row_blocks; ++i) {
      of_warp[threadIdx.x / warp_size][i / 4 * 8 + lane % 4 * 2 + i % 2][i % 4 / 2 * 8 + lane / 4] =
          sums[0][i / 4][i % 4] + sums[1][i / 4][i % 4];
    }
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (!has(pass)) break;
      float sum[] = {0};
#pragma unroll
      for (int warp = 0; warp < Config::warps; ++warp) {
        sum[0] += of_warp[warp][row(pass)][threadIdx.x % tile_filters];
      }
      epilogue_.finish(sum, columns_, cells_[pass], first_row_ + row(pass), filter_);
    }
  }

 private:
  static constexpr int passes = ceil_div(tile_rows * tile_filters, threads);

  static INLINE int row(int pass) { return (pass * threads + threadIdx.x) / tile_filters; }
  INLINE bool has(int pass) const {
    return row(pass) < tile_rows && first_row_ + row(pass) < p_.rows && filter_ < p_.filters;
  }

  const ConvParams& p_;
  const Epilogue& epilogue_;
  int first_row_;
  int filter_;
  Epilogue::Columns<1> columns_;
  Epilogue::Cells<1> cells_[passes];
};

extern "C" __global__ void __launch_bounds__(threads)
    gemv_mma(const __grid_constant__ ConvParams p, const __grid_constant__ GemvParams gemv,
             const __grid_constant__ Epilogue epilogue) {
  const u32 tiles_down = ceil_div(p.rows, tile_rows);
  const int first_row = blockIdx.x % tiles_down * tile_rows;
  const int filter_step = gridDim.x / tiles_down * tile_filters;
  int first_filter = blockIdx.x / tiles_down * tile_filters;

  // Weights do not depend on the step before, so they are on their way while it still runs.
  WeightChunk weights[in_flight];
#pragma unroll
  for (int i = 0; i < in_flight; ++i) load_chunk(weights[i], p, first_filter, i);
  InputRows rows;
  find_input(rows, p, gemv, first_row);

  bool has_all_inputs = !gemv.has_first_input_early;
  for (int tile = 0; first_filter < gemv.packed_filters; ++tile, first_filter += filter_step) {
    Finisher finisher(p, epilogue, first_row, first_filter);
    if (has_all_inputs) finisher.fetch_operands();
    Sums sums = {};
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
      const bool is_last = round == rounds - 1;
      const int next_filter = is_last ? first_filter + filter_step : first_filter;
      const bool goes_on = next_filter < gemv.packed_filters;
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        multiply(sums, weights[i], rows, round * in_flight + i);
        if (goes_on)
          load_chunk(weights[i], p, next_filter, is_last ? i : (round + 1) * in_flight + i);
      }
    }
    if (!has_all_inputs) {
      wait_for_previous_step();
      finisher.fetch_operands();
      has_all_inputs = true;
    }
    finisher.finish(sums, tile % Finisher::buffers);
  }
  // See `ConcurrentGroupMember`.
  if (p.follows_in_group && blockIdx.x == 0) wait_for_previous_step();
}
