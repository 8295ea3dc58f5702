// The step for a linear layer whose weights stay quantised in blocks.
#pragma once

#include "ops/quant/block_matmul.h"
#include "plan/backend.h"

namespace ingot {

/// The input is [rows, K] and the output [rows, N], both dense. Kernels pack the node's weights.
struct BlockMatMulDesc {
  /// K and the block size are multiples of the codes in such a word.
  static constexpr int64_t word_bits = 32;

  const Node* node;

  const BlockQuantization& format() const { return *node->as<BlockQuantizedMatMul>(); }

  std::string name() const { return "block_linear"; }
  std::string parameters(const Step& step) const;
  double operations(const Step& step, const SymbolValues& symbols) const;
};

/// Whether the node becomes a `ConvDesc` with `block_weights` instead.
bool is_block_layer(const Node& node, const Backend& backend);
/// For a `BlockQuantizedMatMul`, as in "4 bits in blocks of 32".
std::string block_format_text(const Node& node);

}  // namespace ingot
