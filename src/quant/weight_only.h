// Weight-only quantisation: weights are rounded to 4 or 8 bits, and activations stay as they are.
#pragma once

#include <map>

#include "ops/quant/block_matmul.h"

namespace ingot::quant {

/// The bits that `BuildOptions::weights` names. Throws unless it is "int4" or "int8".
int64_t weight_bits(std::string_view name);

bool is_quantizable_layer(const Node& node);
BlockQuantization block_format(const Tensor& weights, int64_t bits);

/// What `round_in_blocks` has given for some layers.
using RoundedLayers = std::map<const Node*, std::vector<Tensor>>;

/// Linear layers get `bits` bits, in blocks, and embedding tables get 8. Throws if the graph is
/// left without any quantised weights.
void quantize_weights(Graph& graph, int64_t bits, RoundedLayers rounded = {});

/// What an engine stores as its `quantization`.
inline std::string weight_only_report(const std::string& type, bool is_calibrated = false) {
  return R"({"weights":")" + type + (is_calibrated ? R"(","weights_calibrated":true})" : R"("})");
}

}  // namespace ingot::quant
