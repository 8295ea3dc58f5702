// Rotary position embedding (RoPE), which turns pairs of a head's features by given angles.
#pragma once

#include "ops/composite.h"

namespace ingot {

struct RotarySettings {
  Attributes attributes() const;
  Dim width_in(const Shape& x) const { return width != 0 ? width : x.back(); }

  /// How many of a head's first features are rotated, or 0 for all. The rest pass unchanged.
  int64_t width = 0;
  /// Whether a pair is two neighbours, rather than two features half the width apart.
  bool is_interleaved = false;
};

/// ingot.RotaryEmbedding: each pair (a, b) along the last axis of X becomes
/// (a * cos - b * sin, b * cos + a * sin).
///
/// The inputs are X, the cosines and the sines. The two tables are of any floating-point type, and
/// their leading axes broadcast to those of X. Their last axis has an entry for each pair, or for
/// each rotated feature, in which case the two entries of a pair need not be equal.
class RotaryEmbedding final : public CompositeOperator, public RotarySettings {
 public:
  explicit RotaryEmbedding(AttributeReader& reader);

  void infer(Inference& inference) const override;
  Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const override;
};

}  // namespace ingot
