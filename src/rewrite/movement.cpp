// Rewrites of operators that only move elements.
#include <algorithm>

#include "ops/math/matrix.h"
#include "ops/nn/window.h"
#include "ops/quant/block_matmul.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/view.h"
#include "rewrite/positions.h"
#include "rewrite/rule.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

Ints permutation_of(const Node& transpose) {
  return transpose.as<Transpose>()->permutation(transpose.output()->rank());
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

/// The runs of `fine` that multiply to each size of `coarse`. Empty if it is not such a split.
std::vector<Shape> split_of(const Shape& coarse, const Shape& fine) {
  std::vector<Shape> runs(coarse.size());
  size_t next = 0;
  for (size_t axis = 0; axis < coarse.size(); ++axis) {
    while (next < fine.size() && product(runs[axis]) != coarse[axis])
      runs[axis].push_back(fine[next++]);
    if (product(runs[axis]) != coarse[axis]) return {};
  }
  return next == fine.size() ? runs : std::vector<Shape>();
}

/// Axes that are merged only to be transposed and split again can stay apart, which spares a copy.
bool unwrap_transpose(RewriteSite& site) {
  if (!site.node.as<Reshaping>()) return false;
  const Node* transpose = private_producer<Transpose>(site.node.inputs[0]);
  Value* source = transpose != nullptr ? before_reshapes(transpose->inputs[0]) : nullptr;
  if (source == nullptr || source == transpose->inputs[0]) return false;
  const Shape& result = site.node.output()->shape;
  const std::vector<Shape> runs = split_of(transpose->output()->shape, result);
  if (runs.empty() || !site.can_express(result)) return false;
  const Ints permutation = permutation_of(*transpose);
  Shape shape;
  std::vector<Ints> places(runs.size());
  for (int64_t axis = 0; axis < std::ssize(runs); ++axis) {
    const auto run = std::ranges::find(permutation, axis) - permutation.begin();
    places[run] = axes_between(std::ssize(shape), std::ssize(shape) + std::ssize(runs[run]));
    shape = joined(shape, runs[run]);
  }
  Ints order;
  for (const Ints& run : places) order = joined(order, run);
  return site.replace_with(Expr(site.build, source).reshaped(shape).transposed(order));
}

/// Whether entry `place` of each index tuple is the tuple's own position along that axis.
bool lists_own_position(const Value* tuples, size_t place) {
  const Shape grid = axes_of(tuples->shape, 0, tuples->rank() - 1);
  if (tuples->constant) {
    for (Position at(evaluate(grid)); at.is_valid(); at.advance()) {
      const int64_t entry = at.flat() * std::ssize(grid) + static_cast<int64_t>(place);
      if (integer_at(*tuples->constant, entry) != at[place]) return false;
    }
    return true;
  }
  const Value* entries = tuples;
  if (grid.size() > 1) {
    const Node* concat = tuples->producer;
    if (concat == nullptr || !concat->as<Concat>() || concat->inputs.size() != grid.size())
      return false;
    entries = concat->inputs[place];
  }
  Strided wanted{joined(grid, {1}), Shape(grid.size() + 1), 0};
  wanted.strides[place] = 1;
  EqualSizes equal_sizes;
  const auto positions = positions_of(entries, equal_sizes);
  return positions && equal_sizes.empty() && positions->shape == wanted.shape &&
         are_same_elements(*positions, wanted);
}

/// PyTorch exports an assignment to a slice as ScatterND, even where the slice is the whole tensor.
bool remove_whole_scatter(RewriteSite& site) {
  const Node& node = site.node;
  const auto* scatter = node.as<Scatter>();
  if (scatter == nullptr || !scatter->takes_tuples || scatter->reduction) return false;
  const Value* tuples = node.inputs[1];
  Value* updates = node.inputs[2];
  if (updates->shape != node.output()->shape || tuples->shape.back() != tuples->rank() - 1) {
    return false;
  }
  for (size_t place = 0; place + 1 < tuples->shape.size(); ++place) {
    if (tuples->shape[place] != updates->shape[place] || !lists_own_position(tuples, place)) {
      return site.decline("the indices are not every position in order");
    }
  }
  return site.replace_with(updates);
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
  const Value* sums = add != nullptr ? add->inputs[0] : value;
  const Node* matmul = sums->producer;
  if (!sums->has_one_use() || !is_linear_layer(matmul)) return false;
  Shape shape = site.node.output()->shape;
  if (shape.empty() || matmul->output()->shape != value->shape ||
      shape.back() != value->shape.back() || !site.can_express(shape)) {
    return false;
  }
  const auto* quantized = matmul->as<BlockQuantizedMatMul>();
  shape.back() = quantized != nullptr ? quantized->depth : matmul->inputs[1]->shape[0];
  std::vector<Value*> inputs = matmul->inputs;
  inputs[0] = site.reshape(inputs[0], shape);
  NodeBuilder build = site.build_as(*matmul);
  Value* result = build.add(matmul->op_type, inputs, matmul->attributes);
  return site.replace_with(add != nullptr ? build.add("Add", {result, add->inputs[1]}) : result);
}

/// It is no layer then, and so stays in FP32. Rotary embedding's angles, which are positions times
/// frequencies, would be useless in FP16.
bool outer_product_as_mul(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<MatMul>() || node.inputs[0]->rank() < 2 || node.inputs[1]->rank() < 2 ||
      node.inputs[0]->shape.back() != 1 || node.inputs[1]->shape.end()[-2] != 1) {
    return false;
  }
  return site.replace_with(site.build.add("Mul", node.inputs));
}

/// A stack of matrices that is tiled along its leading axes only to be multiplied can broadcast.
bool broadcast_tiled_matrices(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<MatMul>() || node.inputs[1]->rank() < 3) return false;
  const Shape& result = node.output()->shape;
  const size_t leading = result.size() - 2;
  const auto is_whole_stack = [&](const Value* side) {
    return side->shape.size() == result.size() &&
           axes_of(side->shape, 0, leading) == axes_of(result, 0, leading);
  };
  if (!std::ranges::all_of(node.inputs, is_whole_stack)) return false;
  Value* unswapped = before_swap_of_last_axes(node.inputs[1]);
  Value* tiled = unswapped != nullptr ? unswapped : node.inputs[1];
  const Value* copies = before_reshapes(tiled);
  if (copies == tiled || viewed_input(copies) == nullptr || copies->producer->op_type != "Expand")
    return false;
  const Shape each = axes_of(tiled->shape, leading, result.size());
  const Shape source =
      joined(Shape(copies->rank() - viewed_input(copies)->rank(), 1), viewed_input(copies)->shape);
  size_t split = source.size();
  while (split > 0 && product(axes_of(copies->shape, split, source.size())) != product(each))
    --split;
  if (split == 0 ||
      axes_of(source, split, source.size()) != axes_of(copies->shape, split, source.size()) ||
      !site.can_express(joined(joined(copies->shape, source), joined(result, each)))) {
    return site.decline("the copies are not of whole matrices");
  }
  Shape stack;
  Shape source_stack;
  for (size_t axis = 0; axis < split; ++axis) {
    if (copies->shape[axis] == 1) continue;
    stack.push_back(copies->shape[axis]);
    source_stack.push_back(source[axis]);
  }
  const Expr a(site.build, node.inputs[0]);
  Expr b = Expr(site.build, viewed_input(copies)).reshaped(joined(source_stack, each));
  if (unswapped != nullptr) b = b.with_last_axes_swapped();
  return site.replace_with(
      matmul(a.reshaped(joined(stack, {a.size(-2), a.size(-1)})), b).reshaped(result));
}

bool can_take_epilogue(const Value* value) {
  return private_producer<Elementwise>(value) || private_producer<MatMul>(value) ||
         private_producer<Conv>(value) || private_producer<BlockQuantizedMatMul>(value);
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
      {"remove-whole-scatter", remove_whole_scatter},
      {"expand-after-elementwise", expand_after_elementwise},
  };
}

Rules late_rules() {
  return {
      {"reshape-before-matmul", reshape_before_matmul},
      {"broadcast-tiled-matrices", broadcast_tiled_matrices},
      {"outer-product-as-mul", outer_product_as_mul},
      {"transpose-after-elementwise", transpose_after_elementwise},
  };
}

}  // namespace ingot
