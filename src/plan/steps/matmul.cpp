#include "plan/steps/matmul.h"

#include "ops/math/matrix.h"
#include "ops/quant/quantization.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

Operand factor(const Value* value, ScheduleBuilder& builder) {
  if (!value->constant) return as_activation(value, builder);
  return builder.dense(value, builder.backend.storage_type(value->type, true));
}

void add_matmul(const Node& node, ScheduleBuilder& builder) {
  Operand a = factor(node.inputs[0], builder);
  Operand b = factor(node.inputs[1], builder);
  const Value* result = node.output();
  const size_t matrix_axes = (a.shape.size() > 1 ? 1 : 0) + (b.shape.size() > 1 ? 1 : 0);
  const Shape batch = axes_of(result->shape, 0, result->shape.size() - matrix_axes);
  if (a.shape.size() == 1) a = a.seen_as({{1, a.shape[0]}, {0, a.strides[0]}, a.offset});
  if (b.shape.size() == 1) b = b.seen_as({{b.shape[0], 1}, {b.strides[0], 0}, b.offset});
  for (Operand* side : {&a, &b}) {
    const size_t rank = side->shape.size();
    *side = side->seen_as(side->broadcast_to(joined(batch, axes_of(side->shape, rank - 2, rank))));
  }
  const Operand y = builder.allocate_for(result, first_integers(result->rank()), true);
  MatMulDesc desc;
  desc.epilogue.front().type = result->type;
  Step step{desc, {a, b}, {with_shape(y, joined(batch, {a.shape[batch.size()], b.shape.back()}))}};
  if (!merge_batch_axes(step)) {
    for (Operand& side : step.inputs) side = builder.dense(side, side.type);
    merge_batch_axes(step);
  }
  builder.add_step(step.desc, step.inputs, step.outputs);
}

bool lower_matmul(const Node& node, const MatMul& /*op*/, ScheduleBuilder& builder) {
  add_matmul(node, builder);
  return true;
}

/// Zero points have become arithmetic around the product by now.
bool lower_matmul_integer(const Node& node, const MatMulInteger& /*op*/, ScheduleBuilder& builder) {
  if (node.input(2) != nullptr || node.input(3) != nullptr) return false;
  add_matmul(node, builder);
  return true;
}

bool multiplies_integers(const Node& /*node*/, const Backend& backend) {
  return backend.multiplies_integers();
}

const Registered<Lowering> matmul_lowerings{
    lowering_of<MatMul>(lower_matmul),
    lowering_of<MatMulInteger>(lower_matmul_integer, multiplies_integers)};

}  // namespace

std::string MatMulDesc::parameters(const Step& step) const {
  const std::string functions = functions_of(epilogue);
  return text("K of {}{}{}", step.inputs[0].shape.back(), functions.empty() ? "" : ", ", functions);
}

double MatMulDesc::operations(const Step& step, const SymbolValues& symbols) const {
  return 2 * static_cast<double>(step.problem_size(symbols)) *
         static_cast<double>(step.inputs[0].shape.back().evaluate(symbols));
}

bool merge_batch_axes(Step& matmul) {
  const size_t count = matmul.outputs[0].shape.size() - 2;
  std::vector<Operand*> operands{&matmul.outputs[0]};
  for (Operand& input : matmul.inputs) operands.push_back(&input);
  std::vector<Strided> batches(operands.size());
  std::vector<Strided*> layouts;
  for (size_t i = 0; i < operands.size(); ++i) {
    batches[i] = {axes_of(operands[i]->shape, 0, count), axes_of(operands[i]->strides, 0, count)};
    layouts.push_back(&batches[i]);
  }
  merge_axes(layouts);
  for (size_t i = 0; i < operands.size(); ++i) {
    Operand& operand = *operands[i];
    operand.shape = joined(batches[i].shape, axes_of(operand.shape, count, count + 2));
    operand.strides = joined(batches[i].strides, axes_of(operand.strides, count, count + 2));
  }
  return batches.front().shape.size() <= MatMulDesc::most_batch_axes;
}

Strided with_all_batch_axes(Strided matrices) {
  const size_t missing = MatMulDesc::most_batch_axes + 2 - matrices.shape.size();
  matrices.shape.insert(matrices.shape.begin(), missing, 1);
  matrices.strides.insert(matrices.strides.begin(), missing, 0);
  return matrices;
}

}  // namespace ingot
