// What the attention operators of all domains share.
#pragma once

#include "import/ops/translate.h"

namespace ingot::onnx {

/// [batch, length, heads * size] as [batch, heads, length, size].
Term split_heads(SourceNode& node, Term x, int64_t heads, std::string_view name);
Term merged_heads(Term x);

/// Attention over Q, K and V of shape [batch, heads, length, size]. Several heads of Q may share
/// one of K and V.
struct HeadAttention {
  /// What it computes on the way, each [batch, heads, queries, keys].
  struct Stages {
    Term products;
    Term capped;
    Term biased;
    Term weights;
  };

  /// Adds `term`, which broadcasts to the scores.
  void add_bias(Term term);
  /// Adds `penalty` to the scores where `is_seen` is false.
  void hide_unless(Term is_seen, double penalty);
  /// Each key's position minus each query's, where the first query is at `offset`.
  Term distances(SourceNode& node, Term offset) const;
  /// Asking for the stages rules out the fused kernels.
  Term result(SourceNode& node, Stages* stages = nullptr) const;

  Term q;
  Term k;
  Term v;
  Term bias;
  /// By default, one over the root of the head size.
  std::optional<float> scale;
  float softcap = 0;
  /// Whether a query that sees no key gives zeros, rather than NaN.
  bool zeroes_blind_rows = false;
};

}  // namespace ingot::onnx
