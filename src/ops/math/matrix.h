// Operators that multiply matrices.
#pragma once

#include "ops/operator.h"

namespace ingot {

class MatMul final : public Operator {
 public:
  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
};

/// ingot.Attention: Softmax(Q·Kᵀ * scale + mask)·V along the last axis. Q is [..., queries, depth],
/// Kᵀ is [..., depth, keys] and V is [..., keys, width], with the same leading axes. The optional
/// mask broadcasts to [..., queries, keys].
class Attention final : public Operator {
 public:
  static constexpr size_t mask_input = 3;
  /// The back ends' kernels keep a row of Q and of the result in fast memory.
  static constexpr int64_t widest_head = 256;

  explicit Attention(AttributeReader& attributes)
      : scale(attributes.take_float("scale", 1)),
        zeroes_nan_rows(attributes.take_flag("zero_nan_rows", false)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  float scale;
  /// Whether a row of weights that would be NaN, as when all of it is masked with -inf, is 0.
  bool zeroes_nan_rows;
};

}  // namespace ingot
