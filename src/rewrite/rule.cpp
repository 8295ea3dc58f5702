#include "rewrite/rule.h"

#include <algorithm>
#include <cmath>

#include "ops/math/matrix.h"
#include "ops/quant/block_matmul.h"

namespace ingot {
namespace {

// Deep enough for any pattern here, and it keeps long chains of products from being walked.
constexpr int largest_k = 4;

bool expand_node(const Node& node, Product& product, int depth);

void expand_value(Value* value, Product& product, int depth) {
  if (const auto scalar = value->known_scalar()) {
    product.scale *= *scalar;
  } else if (!value->has_one_use() || value->producer == nullptr || depth > largest_k ||
             !expand_node(*value->producer, product, depth)) {
    product.factors.push_back(value);
  }
}

bool expand_node(const Node& node, Product& product, int depth) {
  if (applies(&node, ScalarOp::mul)) {
    for (Value* input : node.inputs) expand_value(input, product, depth + 1);
    return true;
  }
  const double right = node.input(1) != nullptr ? node.inputs[1]->known_scalar().value_or(0) : 0;
  if (applies(&node, ScalarOp::div) && right != 0) {
    product.scale /= right;
    expand_value(node.inputs[0], product, depth + 1);
    return true;
  }
  if (applies(&node, ScalarOp::pow) && (right == 2 || right == 3)) {
    product.factors.insert(product.factors.end(), static_cast<size_t>(right), node.inputs[0]);
    return true;
  }
  return false;
}

}  // namespace

bool RewriteSite::can_express(const Shape& shape) const {
  return symbols_needed(shape) <= graph.input_symbol_count();
}

Value* RewriteSite::reshape(Value* value, const Shape& shape) {
  if (value->shape == shape) return value;
  return build.add("Reshape", {value, build.integers(shape)}, {{"allowzero", int64_t{1}}});
}

bool is_linear_layer(const Node* node) {
  if (node == nullptr || !node->as<MatMul>())
    return node != nullptr && node->as<BlockQuantizedMatMul>();
  const Value* weights = node->inputs[1];
  return weights->constant && weights->rank() == 2 && is_floating(weights->type);
}

bool is_about(double actual, double wanted, DataType type) {
  double tolerance = 1e-6;
  if (type == DataType::float16) tolerance = 1e-3;
  if (type == DataType::bfloat16) tolerance = 8e-3;
  if (type == DataType::float64) tolerance = 1e-14;
  return std::abs(actual - wanted) <= tolerance * std::abs(wanted);
}

Product Product::of(Value* value) {
  Product product;
  expand_value(value, product, 0);
  return product;
}

Product Product::of(const Node& node) {
  Product product;
  if (!expand_node(node, product, 0)) product.factors.push_back(node.output());
  return product;
}

}  // namespace ingot
