// Recognises Softmax(Q·Kᵀ * scale + mask)·V.
#include <algorithm>
#include <cmath>

#include "ops/math/matrix.h"
#include "ops/nn/attention.h"
#include "ops/nn/normalization.h"
#include "rewrite/rule.h"

namespace ingot {
namespace {

/// Strips multiplications by constants from `value`, and collects them in `scale`.
Value* unscaled(Value* value, double& scale) {
  const Product product = Product::of(value);
  if (product.factors.size() != 1 || product.factors[0]->shape != value->shape) return value;
  scale *= product.scale;
  return product.factors[0];
}

/// The weights, if `value` is Where(IsNaN(weights), 0, weights) and nothing else reads them.
Value* without_nan_guard(const Value* value) {
  const Node* where = private_producer(value, ScalarOp::where);
  if (where == nullptr || where->inputs[1]->known_scalar() != 0.0) return nullptr;
  Value* weights = where->inputs[2];
  const Node* test = private_producer(where->inputs[0], ScalarOp::is_nan);
  const bool matches = test != nullptr && test->inputs[0] == weights && !weights->is_output &&
                       weights->consumers.size() == 2 && weights->shape == value->shape;
  return matches ? weights : nullptr;
}

struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  Value* mask = nullptr;
};

Scores match_scores(Value* value) {
  std::vector<std::pair<Value*, Value*>> readings{{value, nullptr}};
  if (const Node* sum = private_producer(value, ScalarOp::add)) {
    for (const auto& reading : either_order(*sum)) readings.push_back(reading);
  }
  for (const auto& [scaled, mask] : readings) {
    Scores scores{.mask = mask};
    scores.product = private_producer<MatMul>(unscaled(scaled, scores.scale));
    if (scores.product != nullptr && scores.product->output()->shape == value->shape) return scores;
  }
  return {};
}

bool recognize_attention(RewriteSite& site) {
  if (!site.node.as<MatMul>()) return false;
  Value* weights = site.node.inputs[0];
  Value* guarded = without_nan_guard(weights);
  const Node* softmax = guarded != nullptr ? guarded->producer : private_producer<Softmax>(weights);
  if (softmax == nullptr || softmax->op_type != "Softmax") return false;
  Scores scores = match_scores(softmax->inputs[0]);
  if (scores.product == nullptr) return false;

  Value* q = unscaled(scores.product->inputs[0], scores.scale);
  Value* k = unscaled(scores.product->inputs[1], scores.scale);
  Value* v = site.node.inputs[1];
  const int64_t rank = weights->rank();
  if (softmax->as<Softmax>()->axis(rank) + 1 != weights->shape.size()) {
    return site.decline("Softmax is not over the keys");
  }
  for (const Value* operand : {q, k, v}) {
    if (rank < 2 || operand->rank() != rank ||
        axes_of(operand->shape, 0, rank - 2) != axes_of(weights->shape, 0, rank - 2)) {
      return site.decline("Q, K and V differ in their leading axes");
    }
  }
  for (const Dim& head : {q->shape.back(), v->shape.back()}) {
    if (!head.is_static() || head.value() < 1 || head.value() > Attention::widest_head) {
      return site.decline("the head size is dynamic or too large");
    }
  }
  const auto scale = static_cast<float>(scores.scale);
  if (q->type == DataType::float64 || !std::isnormal(scale)) {
    return site.decline("the scale does not fit a float");
  }
  return site.replace_with(site.build_as(*softmax).add(
      "ingot.Attention", {q, k, v, scores.mask},
      {{"scale", scale}, {"zero_nan_rows", int64_t{guarded != nullptr ? 1 : 0}}}));
}

}  // namespace

Rules attention_rules() { return {{"recognize-attention", recognize_attention}}; }

}  // namespace ingot
