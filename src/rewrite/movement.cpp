// Rewrites of operators that only move elements.
#include <algorithm>

#include "ops/math/matrix.h"
#include "ops/nn/window.h"
#include "ops/tensor/view.h"
#include "rewrite/rule.h"

namespace ingot {
namespace {

Ints permutation_of(const Node& transpose) {
  return transpose.as<Transpose>()->permutation(transpose.output()->rank());
}

Ints last_axes_swapped(size_t rank) {
  Ints permutation = first_integers(rank);
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

bool merge_reshapes(RewriteSite& site) {
  if (!site.node.as<Reshaping>() || !site.can_express(site.node.output()->shape)) return false;
  const Node* inner = site.node.inputs[0]->producer;
  if (inner == nullptr || !inner->as<Reshaping>() || !inner->size_deciding_inputs.empty()) {
    return false;
  }
  return site.replace_with(site.reshape(inner->inputs[0], site.node.output()->shape));
}

bool merge_transposes(RewriteSite& site) {
  if (!site.node.as<Transpose>()) return false;
  const Node* inner = site.node.inputs[0]->producer;
  if (inner == nullptr || !inner->as<Transpose>()) return false;
  const Ints first = permutation_of(*inner);
  Ints merged = permutation_of(site.node);
  for (int64_t& axis : merged) axis = first[axis];
  return site.replace_with(site.build.add("Transpose", {inner->inputs[0]}, {{"perm", merged}}));
}

/// Flattening the leading axes, swapping the last two and restoring the rest is one Transpose.
bool unwrap_transpose(RewriteSite& site) {
  if (!site.node.as<Reshaping>()) return false;
  const Node* transpose = private_producer<Transpose>(site.node.inputs[0]);
  const Node* flatten = transpose != nullptr ? transpose->inputs[0]->producer : nullptr;
  if (flatten == nullptr || !flatten->as<Reshaping>()) return false;
  Value* source = flatten->inputs[0];
  const Shape& flat = flatten->output()->shape;
  const size_t rank = source->shape.size();
  if (rank < 2 || flat.size() < 2 || permutation_of(*transpose) != last_axes_swapped(flat.size())) {
    return false;
  }
  const Ints permutation = last_axes_swapped(rank);
  if (axes_of(flat, flat.size() - 2, flat.size()) != axes_of(source->shape, rank - 2, rank) ||
      Strided::dense(source->shape).transposed(permutation).shape != site.node.output()->shape) {
    return false;
  }
  return site.replace_with(site.build.add("Transpose", {source}, {{"perm", permutation}}));
}

/// With fixed shapes, the Expand at the root of an attention mask has been folded into this.
bool is_all_true(const Value& value) {
  if (value.type != DataType::boolean || !value.constant || value.constant->element_count() < 2)
    return false;
  return std::ranges::count(integers_of(*value.constant), 0) == 0;
}

/// Computes each distinct element once, and repeats the result.
bool expand_after_elementwise(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<Elementwise>() || !site.can_express(node.output()->shape)) return false;
  std::vector<Value*> inputs = node.inputs;
  for (Value*& input : inputs) {
    const Node* expand = input->producer;
    if (expand != nullptr && expand->op_type == "Expand") input = expand->inputs[0];
    if (is_all_true(*input)) input = site.build.scalar(DataType::boolean, 1);
  }
  if (inputs == node.inputs) return false;
  Value* compact = site.build.add(node.op_type, inputs, node.attributes);
  if (compact->shape == node.output()->shape) return site.replace_with(compact);
  return site.replace_with(
      site.build.add("Expand", {compact, site.build.integers(node.output()->shape)}));
}

/// A product with weights treats all leading axes alike, so they need no flattening around it.
bool reshape_before_matmul(RewriteSite& site) {
  if (!site.node.as<Reshaping>()) return false;
  Value* value = site.node.inputs[0];
  const Node* add = private_producer(value, ScalarOp::add);
  if (add != nullptr && (!add->inputs[1]->constant || add->inputs[1]->rank() > 1)) return false;
  const Node* matmul = private_producer<MatMul>(add != nullptr ? add->inputs[0] : value);
  if (matmul == nullptr || !matmul->inputs[1]->constant || matmul->inputs[1]->rank() != 2) {
    return false;
  }
  Shape shape = site.node.output()->shape;
  if (shape.empty() || matmul->output()->shape != value->shape ||
      shape.back() != value->shape.back() || !site.can_express(shape)) {
    return false;
  }
  shape.back() = matmul->inputs[1]->shape[0];
  NodeBuilder build = site.build_as(*matmul);
  Value* result = build.add("MatMul", {site.reshape(matmul->inputs[0], shape), matmul->inputs[1]});
  return site.replace_with(add != nullptr ? build.add("Add", {result, add->inputs[1]}) : result);
}

bool can_take_epilogue(const Value* value) {
  return private_producer<Elementwise>(value) || private_producer<MatMul>(value) ||
         private_producer<Conv>(value);
}

const Value* before_transposes(const Value* value) {
  while (const Node* transpose = private_producer<Transpose>(value)) value = transpose->inputs[0];
  return value;
}

/// A Transpose is free, but would part element-wise work from the step that it could join.
bool transpose_after_elementwise(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<Elementwise>()) return false;
  const auto blocks_fusion = [&](const Value* input) {
    const Node* transpose = private_producer<Transpose>(input);
    return transpose != nullptr && input->shape == node.output()->shape &&
           can_take_epilogue(transpose->inputs[0]);
  };
  const auto found = std::ranges::find_if(node.inputs, blocks_fusion);
  if (found == node.inputs.end()) return false;
  const Ints permutation = permutation_of(*(*found)->producer);
  const auto is_turned_alike = [&](const Value* input) {
    const Node* transpose = private_producer<Transpose>(input);
    return transpose != nullptr && permutation_of(*transpose) == permutation;
  };
  // Moving the Transpose in front of another such step gains nothing, and it would move back.
  for (const Value* input : node.inputs) {
    if (is_turned_alike(input) || input->shape != node.output()->shape) continue;
    if (can_take_epilogue(before_transposes(input))) return false;
  }
  Ints inverse(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(inverse); ++axis) inverse[permutation[axis]] = axis;

  std::vector<Value*> inputs;
  for (Value* input : node.inputs) {
    if (is_turned_alike(input)) {
      inputs.push_back(input->producer->inputs[0]);
    } else if (product(input->shape) == 1) {
      inputs.push_back(input);
    } else {
      if (const size_t missing = inverse.size() - input->shape.size(); missing > 0) {
        input = site.build.add("Unsqueeze",
                               {input, site.build.integers(to_shape(first_integers(missing)))});
      }
      inputs.push_back(site.build.add("Transpose", {input}, {{"perm", inverse}}));
    }
  }
  Value* result = site.build.add(node.op_type, inputs, node.attributes);
  return site.replace_with(site.build.add("Transpose", {result}, {{"perm", permutation}}));
}

}  // namespace

Rules movement_rules() {
  return {
      {"merge-reshapes", merge_reshapes},
      {"merge-transposes", merge_transposes},
      {"unwrap-transpose", unwrap_transpose},
      {"expand-after-elementwise", expand_after_elementwise},
  };
}

Rules late_rules() {
  return {
      {"reshape-before-matmul", reshape_before_matmul},
      {"transpose-after-elementwise", transpose_after_elementwise},
  };
}

}  // namespace ingot
