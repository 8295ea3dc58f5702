// The linear layers of a mixture of experts (MoE), of which each token takes only a few.
#pragma once

#include "ops/quant/block_matmul.h"

namespace ingot {

/// ingot.ExpertMatMul: A [tokens, slots or 1, K] and the int64 numbers of experts [tokens, slots]
/// give [tokens, slots, N].
///
/// The weights follow: either [experts, K, N], or with the attributes of a `BlockQuantizedMatMul`
/// its constants, in which each expert has N neighbouring rows.
class ExpertMatMul final : public CompositeOperator {
 public:
  static constexpr const char* op_type = "ingot.ExpertMatMul";
  static constexpr size_t choices_input = 1;
  static constexpr size_t first_weights_input = 2;

  explicit ExpertMatMul(AttributeReader& reader);

  void infer(Inference& inference) const override;
  /// Computes all experts, and keeps the chosen results.
  Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const override;

  int64_t experts;
  std::optional<BlockQuantization> format;
};

}  // namespace ingot
