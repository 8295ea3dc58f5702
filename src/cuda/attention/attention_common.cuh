// What the attention kernels share. A block takes a run of queries of one head.
//
// Config: head_size, value_head_size, Input, Output, Mask, has_mask, has_column_factors,
// zeroes_nan_rows.
#pragma once

#include "cuda/attention/attention_params.cuh"
#include "cuda/codegen/common.cuh"

struct Head {
  INLINE Head(const AttentionParams& p, int block_queries, u32 run) {
    const Pixel place = Pixel::of_row(run, p.heads, ceil_div(p.queries, block_queries));
    batch = place.image;
    head = place.y;
    first_query = place.x * block_queries;
  }

  template <class T>
  INLINE T* matrix(const StackParams& stack) const {
    return static_cast<T*>(stack.data) + batch * stack.strides[0] + head * stack.strides[1];
  }

  int batch;
  int head;
  int first_query;
};

/// What to subtract from scores before exp. While all are -inf, they must give 0, not NaN.
INLINE float shift_for(float peak) { return peak == -infinity() ? 0.0f : peak; }

/// Turns a row's weighted sums into means. A total of 0 means that every key was masked with -inf,
/// where Softmax gives NaN, or that there are no keys, where the result is an empty sum.
struct Normaliser {
  INLINE Normaliser(float total, int keys)
      : factor(1 / total), is_zero((Config::zeroes_nan_rows && !(total > 0)) || keys == 0) {}
  INLINE float operator()(float sum) const { return is_zero ? 0.0f : sum * factor; }

  float factor;
  bool is_zero;
};

/// Writes `N` neighbouring results of a head, from `column` on, as quantised values if the output
/// holds those.
template <class Output, int N>
INLINE void write_columns(Output* row, int column, float (&values)[N], const AttentionParams& p,
                          const Head& head) {
  if constexpr (is_quantized_type<Output>) {
    scale_for_quantization<Config::has_column_factors>(
        values, p.quantization, head.head * Config::value_head_size + column);
    store_rounded(row + column, values);
  } else {
    store(row + column, values);
  }
}
