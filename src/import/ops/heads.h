// What the attention operators of all domains share.
#pragma once

#include "import/ops/translate.h"
#include "ops/nn/attention.h"

namespace ingot::onnx {

/// [batch, length, heads * size] as [batch, heads, length, size].
Expr split_heads(SourceNode& node, Expr x, int64_t heads, std::string_view name);
Expr merged_heads(Expr x);

/// Attention over Q, K and V of shape [batch, heads, length, size]. Several heads of Q may share
/// one of K and V.
struct HeadAttention {
  /// Adds `expr`, which broadcasts to the scores.
  void add_bias(Expr expr);
  /// Adds `penalty` to the scores where `is_seen` is false.
  void hide_unless(Expr is_seen, double penalty);
  /// Asking for the stages rules out the fused kernels.
  Expr result(SourceNode& node, Attention::Stages* stages = nullptr) const;

  Expr q;
  Expr k;
  Expr v;
  std::vector<Expr> biases;
  /// As the operator's inputs of these names.
  Expr query_offset;
  Expr key_lengths;
  /// By default, one over the root of the head size. It replaces the one in `settings`.
  std::optional<float> scale;
  AttentionSettings settings;
};

}  // namespace ingot::onnx
