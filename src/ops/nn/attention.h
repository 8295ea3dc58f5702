// Attention as one operator, whose structure (key heads, window, lengths, biases and soft cap) lets
// kernels skip hidden keys without ever storing a mask of queries by keys.
#pragma once

#include "ops/composite.h"

namespace ingot {

struct AttentionSettings {
  static constexpr int64_t unbounded = -1;

  Attributes attributes() const;
  bool has_window() const { return left_window != unbounded || right_window != unbounded; }

  float scale = 1;
  /// Whether a row of weights that would be NaN, as when all its keys are hidden, is 0.
  bool zeroes_nan_rows = false;
  /// Unless it is 0, a scaled product x becomes softcap * tanh(x / softcap).
  float softcap = 0;
  /// A query at position p sees the keys from p - left_window to p + right_window, both included.
  /// Causal attention has a right window of 0.
  int64_t left_window = unbounded;
  int64_t right_window = unbounded;
};

/// ingot.Attention: Softmax(cap(Q·Kᵀ * scale) + biases)·V, over the keys that each query sees.
///
/// Q is [..., heads, queries, head size], Kᵀ is [..., key heads, head size, keys] and V is
/// [..., key heads, keys, value head size]. They have one rank, at least 2, and their leading axes
/// broadcast. Static key heads may also be any divisor of the heads (grouped-query attention):
/// each then serves a run of neighbouring heads.
///
/// The window and the key lengths hide a key as a bias of -inf does, so its value must be finite.
/// A finite bias hides nothing: a row that is biased by the lowest float throughout stays finite.
class Attention final : public CompositeOperator, public AttentionSettings {
 public:
  /// Of any floating-point type, and broadcast to [..., heads, queries, keys]. There are two so
  /// that, say, a padding mask and a position bias need not be summed into one large tensor.
  static constexpr size_t bias_input = 3;
  static constexpr size_t second_bias_input = 4;
  /// The first query's position, by default 0. It is int64: one number, or a list with one for each
  /// index of the result's first axis.
  static constexpr size_t query_offset_input = 5;
  /// How many of the keys count, by default all. It is given as the offset is.
  static constexpr size_t key_lengths_input = 6;
  /// The kernels keep a row of Q and of the result in fast memory. Wider heads are decomposed.
  static constexpr int64_t widest_head = 512;

  /// What the decomposition computes on its way, in at least FP32, and the result.
  struct Stages {
    Expr products;
    Expr capped;
    Expr biased;
    Expr weights;
    Expr result;
  };

  explicit Attention(AttributeReader& reader);

  void infer(Inference& inference) const override;
  Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const override;

  static Stages stages(NodeBuilder& build, const AttentionSettings& settings,
                       std::vector<Expr> inputs);
};

}  // namespace ingot
