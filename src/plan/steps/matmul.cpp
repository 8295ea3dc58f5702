#include "plan/steps/matmul.h"

#include "ops/math/matrix.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_matmul(const Node& node, const MatMul& /*op*/, ScheduleBuilder& builder) {
  Operand a = as_activation(node.inputs[0], builder);
  Operand b = as_activation(node.inputs[1], builder);
  const Value* result = node.output();
  const size_t matrix_axes = (a.shape.size() > 1 ? 1 : 0) + (b.shape.size() > 1 ? 1 : 0);
  const Shape batch = axes_of(result->shape, 0, result->shape.size() - matrix_axes);
  if (a.shape.size() == 1) a = a.seen_as({{1, a.shape[0]}, {0, a.strides[0]}, a.offset});
  if (b.shape.size() == 1) b = b.seen_as({{b.shape[0], 1}, {b.strides[0], 0}, b.offset});
  for (Operand* side : {&a, &b}) {
    Shape shape = batch;
    shape.insert(shape.end(), side->shape.end() - 2, side->shape.end());
    *side = as_stack(side->seen_as(side->broadcast_to(shape)), builder);
  }
  const Operand y = builder.allocate_for(result, first_integers(result->rank()), true);
  builder.add_step(MatMulDesc{}, {a, b},
                   {with_shape(y, {a.shape[0], a.shape[1], a.shape[2], b.shape[3]})});
  return true;
}

const Registered<Lowering> matmul_lowerings{lowering_of<MatMul>(lower_matmul)};

}  // namespace

double MatMulDesc::operations(const Step& step, const SymbolValues& symbols) const {
  return 2 * static_cast<double>(step.problem_size(symbols)) *
         static_cast<double>(step.inputs[0].shape[3].evaluate(symbols));
}

}  // namespace ingot
