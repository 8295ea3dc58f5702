// Arguments of the attention kernels, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

/// An operand, as [outer, batch, heads, rows, columns].
struct HeadStack {
  void* data;
  i64 outer_stride;
  i64 batch_stride;
  i64 head_stride;
  i64 row_stride;
  i64 column_stride;
};

struct BiasParams {
  HeadStack stack;
  /// Whether its rows are contiguous, and aligned for the loads of the tensor-core kernels.
  bool is_aligned;
};

struct AttentionParams {
  HeadStack q;
  HeadStack k;
  HeadStack v;
  HeadStack output;
  int batch;
  int heads;
  /// The heads of all batch axes together.
  int all_heads;
  int queries;
  int keys;
  /// Multiplies the products, or under a soft cap their tanh.
  float scale;
  /// Multiplies the products ahead of the tanh.
  float capped_scale;
  bool is_reversed;
  /// How many heads' keys and values stay in the L2 cache together.
  int section_heads;
  /// Query i sees the keys from i + window_begin up to i + window_end, moved by `query_offsets`.
  i64 window_begin;
  i64 window_end;
  QuantizationParams quantization;
  BiasParams biases[2];
  HeadStack query_offsets;
  HeadStack key_lengths;
};

}  // namespace ingot::cuda
