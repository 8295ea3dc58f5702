// A LayerNorm or RMSNorm that each block of a GEMV computes for itself, into shared memory.
//
// Config: Input, channels, warps.
#pragma once

#include "cuda/codegen/common.cuh"
#include "cuda/gemm/gemv_params.cuh"

class RowNormalizer {
 public:
  static constexpr int threads = Config::warps * warp_size;
  static constexpr int vectors = ceil_div(Config::channels, 8 * threads);
  static constexpr bool fits = vectors <= most_held_vectors;
  static constexpr int row_stride = Config::channels + normalized_row_padding_bytes / 2;

  /// Safe before the step's inputs are ready.
  INLINE explicit RowNormalizer(const GemvParams& p) : p_(p) {
#pragma unroll
    for (int v = 0; v < vectors; ++v) read_list(p.scale, v, 1, scales_[v]);
  }

  /// All threads of the block must call it, and synchronise before they read the result.
  INLINE void normalize(const Config::Input* row, Config::Input* result) const {
    float x[vectors][8];
#pragma unroll
    for (int v = 0; v < vectors; ++v) {
      const auto stored = load_or_zero<8>(row + start(v), has(v));
#pragma unroll
      for (int i = 0; i < 8; ++i) x[v][i] = stored[i];
    }
    if (p_.is_centered) {
      const float mean = mean_of(x, [](float value) { return value; });
#pragma unroll
      for (int i = 0; i < 8 * vectors; ++i) x[i / 8][i % 8] -= has(i / 8) ? mean : 0;
    }
    const float factor = rsqrtf(mean_of(x, [](float value) { return value * value; }) + p_.epsilon);
#pragma unroll
    for (int v = 0; v < vectors; ++v) {
      float biases[8];
      read_list(p_.bias, v, 0, biases);
#pragma unroll
      for (int i = 0; i < 8; ++i) x[v][i] = x[v][i] * factor * scales_[v][i] + biases[i];
      if (has(v)) store(result + start(v), x[v]);
    }
  }

 private:
  static INLINE int start(int vector) { return (vector * threads + threadIdx.x) * 8; }
  static INLINE bool has(int vector) {
    return Config::channels % (8 * threads) == 0 || start(vector) < Config::channels;
  }

  INLINE void read_list(const void* list, int vector, float absent, float (&values)[8]) const {
    const auto read = [&](const auto* typed) {
      const auto stored = load<8>(typed + start(vector));
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = stored[i];
    };
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = absent;
    if (list == nullptr || !has(vector)) return;
    if (p_.has_fp32_lists) return read(static_cast<const float*>(list));
    read(static_cast<const Config::Input*>(list));
  }

  /// Each kind of term has shared memory of its own.
  template <class Term>
  static INLINE float mean_of(const float (&x)[vectors][8], Term term) {
    __shared__ float of_warp[Config::warps];
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8 * vectors; ++i) sum += term(x[i / 8][i % 8]);
    sum = reduce_lanes<warp_size>(sum, Sum());
    if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = sum;
    __syncthreads();
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < Config::warps; ++warp) total += of_warp[warp];
    return total * (1.0f / Config::channels);
  }

  const GemvParams& p_;
  float scales_[vectors][8];
};
