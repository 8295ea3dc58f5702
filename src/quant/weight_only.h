// Weight-only quantisation: weights are rounded to 4 or 8 bits, and activations stay as they are.
#pragma once

#include "graph/graph.h"

namespace ingot::quant {

/// The bits that `BuildOptions::weights` names. Throws unless it is "int4" or "int8".
int64_t weight_bits(std::string_view name);

/// Linear layers get `bits` bits, in blocks, and embedding tables get 8. Throws if the graph is
/// left without any quantised weights.
void quantize_weights(Graph& graph, int64_t bits);

/// What an engine stores as its `quantization`.
inline std::string weight_only_report(const std::string& type) {
  return R"({"weights":")" + type + R"("})";
}

}  // namespace ingot::quant
