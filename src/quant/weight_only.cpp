#include "quant/weight_only.h"

#include <cmath>
#include <map>

#include "ops/control/control.h"
#include "ops/math/matrix.h"
#include "ops/tensor/gather.h"
#include "quant/block_rounding.h"
#include "rewrite/weight_magnitude.h"

namespace ingot::quant {
namespace {

constexpr int64_t block_size = 32;
/// Smaller tables save little, and may hold constants that must be exact, such as a mask's.
constexpr int64_t fewest_table_rows = 1024;

bool is_constant_matrix(const Value* value) {
  return value->constant && value->rank() == 2 && fits_in_float(value->type);
}

bool is_embedding(const Node& node) {
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || !is_constant_matrix(node.inputs[0])) return false;
  const Ints& shape = node.inputs[0]->constant.value().shape();
  return gather->axis(2) == 0 && shape[0] >= fewest_table_rows && shape[1] >= block_size;
}

/// Rounds each matrix once, however many nodes and branches read it.
class WeightQuantizer {
 public:
  WeightQuantizer(int64_t bits, RoundedLayers rounded) : bits_(bits), given_(std::move(rounded)) {}

  void quantize(Graph& graph) {
    constants_.clear();
    for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
      Node& node = *next++;
      NodeBuilder build(graph, &node, node.origin);
      Value* replacement = nullptr;
      if (is_quantizable_layer(node)) replacement = quantized_layer(build, node);
      if (is_embedding(node)) replacement = quantized_embedding(build, node);
      has_quantized_weights_ |= replacement != nullptr || node.as<BlockQuantizedMatMul>();
      if (replacement == nullptr) continue;
      given_.erase(&node);  // A new node may get its address.
      graph.replace_uses(node.output(), replacement);
      graph.remove_if_unused(node);
    }
  }

  bool has_quantized_weights() const { return has_quantized_weights_; }

 private:
  enum class Use : uint8_t { layer, embedding };
  using Key = std::tuple<const void*, Ints, Use>;
  struct Rounded {
    /// Keeps the key's address from being used again.
    Tensor original;
    /// Empty if the matrix cannot be rounded.
    std::vector<Tensor> parts;
  };

  std::vector<Tensor> parts_of(const Node& node, const Tensor& matrix, Use use) const {
    if (const auto found = given_.find(&node); found != given_.end()) return found->second;
    if (std::isinf(largest_magnitude(matrix))) {
      log(LogLevel::warning, "the weights of {} are not quantised, because some are not finite",
          node.origin);
      return {};
    }
    return use == Use::layer ? round_in_blocks(matrix, block_format(matrix, bits_))
                             : round_by_rows(matrix);
  }

  const Values& constants_for(NodeBuilder& build, const Node& node, const Tensor& matrix, Use use) {
    const Key key{bytes_of(matrix).data(), matrix.shape(), use};
    if (!rounded_.contains(key)) rounded_[key] = {matrix, parts_of(node, matrix, use)};
    const auto [entry, is_new] = constants_.try_emplace(key);
    if (is_new) {
      for (const Tensor& part : rounded_[key].parts) entry->second.push_back(build.constant(part));
    }
    return entry->second;
  }

  Value* quantized_layer(NodeBuilder& build, const Node& node) {
    const Tensor& weights = node.inputs[1]->constant.value();
    const Values& parts = constants_for(build, node, weights, Use::layer);
    if (parts.empty()) return nullptr;
    return Expr(build, node.inputs[0])
        .apply(BlockQuantizedMatMul::op_type, parts, block_format(weights, bits_).attributes());
  }

  Value* quantized_embedding(NodeBuilder& build, const Node& node) {
    const Values& parts =
        constants_for(build, node, node.inputs[0]->constant.value(), Use::embedding);
    if (parts.empty()) return nullptr;
    const Expr codes = Expr(build, parts[0]).gathered(node.inputs[1]);
    const Expr scales = Expr(build, parts[1]).gathered(node.inputs[1]);
    return (codes.cast(DataType::float32) * scales).cast(node.output()->type);
  }

  int64_t bits_;
  RoundedLayers given_;
  bool has_quantized_weights_ = false;
  std::map<Key, Rounded> rounded_;
  /// In the current graph.
  std::map<Key, Values> constants_;
};

}  // namespace

int64_t weight_bits(std::string_view name) {
  if (name == "int4") return 4;
  if (name == "int8") return 8;
  fail("weights is {}, but must be int4 or int8", in_quotes(name));
}

/// A shorter K saves nothing, and is often no learnt layer, as with positions times frequencies.
bool is_quantizable_layer(const Node& node) {
  if (!node.as<MatMul>() || !is_constant_matrix(node.inputs[1])) return false;
  if (node.origin.exemption == Exemption::fp32) return false;
  const Ints& shape = node.inputs[1]->constant.value().shape();
  return shape[0] >= block_size && shape[1] > 0;
}

BlockQuantization block_format(const Tensor& weights, int64_t bits) {
  return {weights.shape()[0], bits, block_size};
}

void quantize_weights(Graph& graph, int64_t bits, RoundedLayers rounded) {
  WeightQuantizer quantizer(bits, std::move(rounded));
  for_each_graph(graph, [&](Graph& part) { quantizer.quantize(part); });
  if (!quantizer.has_quantized_weights()) {
    fail(
        "it has no weights that int{} applies to: no linear layer with {} or more inputs, and no "
        "embedding table. To quantise convolutions, use the precision int8",
        bits, block_size);
  }
}

}  // namespace ingot::quant
