// Keeps the weights of a model that arrives quantised as quantised values.
#pragma once

#include "rewrite/rule.h"

namespace ingot {

/// Whether the node decodes the weights of a layer whose input is decoded too.
bool decodes_layer_weights(const Node& node);

/// Transposes the quantised values, as for Gemm's transB, so that their DQ feeds the layer
/// directly.
bool transpose_quantized_weights(RewriteSite& site);

}  // namespace ingot
