// What the attention kernels share: how the work is cut into runs, and which keys a query sees.
//
// Config: Input, Output, head_size, value_head_size, value_parts, part_width, has_outer_axis,
// key_group, value_group, has_left_window, has_right_window, has_query_offsets, has_key_lengths,
// has_softcap, FirstBias, SecondBias, has_column_factors, zeroes_nan_rows.
#pragma once

#include "cuda/attention/attention_params.cuh"
#include "cuda/codegen/common.cuh"

/// Later queries then see more keys.
constexpr bool is_causal = Config::has_right_window && !Config::has_left_window;

/// The work that a block does at one time: neighbouring queries of one head. Where a row of results
/// would not fit the registers, it takes only one part of the values' columns.
struct Run {
  INLINE Run(const AttentionParams& p, int block_queries, u32 number) {
    first_column = number % Config::value_parts * Config::part_width;
    number /= Config::value_parts;
    const u32 blocks = ceil_div(p.queries, block_queries);
    u32 matrix = number / blocks;
    u32 block = number - matrix * blocks;
    if constexpr (is_causal) {
      // The longest runs of a section start first, so that the short ones fill the gaps at its end.
      const u32 first_head = matrix / p.section_heads * p.section_heads;
      const u32 heads = min(u32(p.section_heads), p.all_heads - first_head);
      const u32 place = number - first_head * blocks;
      matrix = first_head + place % heads;
      block = blocks - 1 - place / heads;
    }
    first_query = block * block_queries;
    find_head(p, matrix);
  }

  struct OneQuery {};
  INLINE Run(const AttentionParams& p, u32 matrix, int query, OneQuery)
      : first_query(query), first_column(0) {
    find_head(p, matrix);
  }

  INLINE void find_head(const AttentionParams& p, u32 matrix) {
    batch = matrix / p.heads;
    head = matrix - batch * p.heads;
    if constexpr (Config::has_outer_axis) {
      outer = u32(batch) / p.batch;
      batch -= outer * p.batch;
    }
  }

  /// `Group` neighbouring heads share a matrix.
  template <class T, int Group = 1>
  INLINE T* matrix(const HeadStack& stack) const {
    return static_cast<T*>(stack.data) + outer * stack.outer_stride + batch * stack.batch_stride +
           u32(head) / Group * stack.head_stride;
  }

  int outer = 0;
  int batch;
  int head;
  int first_query;
  int first_column;
};

struct KeyRange {
  int begin;
  int end;
};

/// The keys that a head's queries see. It reads inputs, so it must follow `wait_for_previous_step`.
class SeenKeys {
 public:
  INLINE SeenKeys(const AttentionParams& p, const Run& run) : length(p.keys) {
    constexpr i64 farthest = 1 << 30;
    constexpr i64 farthest_offset = i64{1} << 60;
    i64 offset = 0;
    if constexpr (Config::has_query_offsets) {
      offset = clamped(*run.matrix<i64>(p.query_offsets), -farthest_offset, farthest_offset);
    }
    low_ = clamped(p.window_begin + offset, -farthest, farthest);
    high_ = clamped(p.window_end + offset, -farthest, farthest);
    if constexpr (Config::has_key_lengths) {
      length = clamped(*run.matrix<i64>(p.key_lengths), 0, p.keys);
    }
  }

  INLINE int begin(int query) const { return Config::has_left_window ? max(query + low_, 0) : 0; }
  INLINE int end(int query) const {
    return Config::has_right_window ? min(query + high_, length) : length;
  }

  /// What any of `count` queries sees. It starts where a bias's rows are aligned, and may be empty.
  INLINE KeyRange by_any(const AttentionParams& p, int first_query, int count) const {
    return {begin(first_query) & ~15, end(min(first_query + count, p.queries) - 1)};
  }

  int length;

 private:
  static INLINE i64 clamped(i64 x, i64 low, i64 high) {
    return x < low ? low : x > high ? high : x;
  }

  int low_;
  int high_;
};

template <class Bias>
INLINE float bias_at(const AttentionParams& p, const Run& run, int query, int key) {
  if constexpr (Bias::exists) {
    const HeadStack& bias = p.biases[Bias::index].stack;
    return widen(
        run.matrix<typename Bias::Type>(bias)[query * bias.row_stride + key * bias.column_stride]);
  } else {
    return 0;
  }
}

/// For kernels that take one score at a time.
INLINE float biased_score(float product, const AttentionParams& p, const Run& run, int query,
                          int key) {
  if (Config::has_softcap) product = tanhf(product * p.capped_scale);
  return product * p.scale + bias_at<Config::FirstBias>(p, run, query, key) +
         bias_at<Config::SecondBias>(p, run, query, key);
}

/// What to subtract from scores before exp. While all are -inf, they must give 0, not NaN.
INLINE float shift_for(float peak) { return peak == -infinity() ? 0.0f : peak; }

/// Turns a row's weighted sums into means. A total of 0 means that every key was hidden, where
/// Softmax gives NaN, or that there are no keys, where the result is an empty sum.
struct Normaliser {
  INLINE Normaliser(float total, int keys)
      : factor(1 / total), is_zero((Config::zeroes_nan_rows && !(total > 0)) || keys == 0) {}
  INLINE float operator()(float sum) const { return is_zero ? 0.0f : sum * factor; }

  float factor;
  bool is_zero;
};

/// Writes one result of a head, as a quantised value if the output holds those.
template <class Output>
INLINE void write_result(Output* row, int column, float result, const AttentionParams& p,
                         const Run& run) {
  float values[] = {result};
  if constexpr (is_quantized_type<Output>) {
    scale_for_quantization<Config::has_column_factors>(values, p.quantization,
                                                       run.head * Config::value_head_size + column);
    store_rounded(row + column, values);
  } else {
    store(row + column, values);
  }
}
