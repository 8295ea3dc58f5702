// Keeps weights that are quantised in blocks as small as they arrive.
#pragma once

#include "rewrite/rule.h"

namespace ingot {

/// Whether the node dequantises weights that `recognize_block_quantized_matmul` will take.
bool leads_to_block_quantized_matmul(const Node& node);
bool recognize_block_quantized_matmul(RewriteSite& site);

/// Whether both are block-quantised products whose weights can be joined.
bool have_same_block_format(const Node& a, const Node& b);
/// One product with the columns of all of them, which share their first input.
Value* merged_block_quantized_matmul(NodeBuilder& build, const std::vector<const Node*>& layers);

}  // namespace ingot
