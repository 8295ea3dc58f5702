// What the attention operators of all domains share.
#pragma once

#include "import/ops/translate.h"

namespace ingot::onnx {

/// [batch, length, heads * size] as [batch, heads, length, size].
Expr split_heads(SourceNode& node, Expr x, int64_t heads, std::string_view name);
Expr merged_heads(Expr x);

/// Attention over Q, K and V of shape [batch, heads, length, size]. Several heads of Q may share
/// one of K and V.
struct HeadAttention {
  /// What it computes on the way, each [batch, heads, queries, keys].
  struct Stages {
    Expr products;
    Expr capped;
    Expr biased;
    Expr weights;
  };

  /// Adds `term`, which broadcasts to the scores.
  void add_bias(Expr expr);
  /// Adds `penalty` to the scores where `is_seen` is false.
  void hide_unless(Expr is_seen, double penalty);
  /// Each key's position minus each query's, where the first query is at `offset`.
  Expr distances(SourceNode& node, Expr offset) const;
  /// Asking for the stages rules out the fused kernels.
  Expr result(SourceNode& node, Stages* stages = nullptr) const;

  Expr q;
  Expr k;
  Expr v;
  Expr bias;
  /// By default, one over the root of the head size.
  std::optional<float> scale;
  float softcap = 0;
  /// Whether a query that sees no key gives zeros, rather than NaN.
  bool zeroes_blind_rows = false;
};

}  // namespace ingot::onnx
