#include "plan/steps/softmax.h"

#include "ops/nn/normalization.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_softmax(const Node& node, const Softmax& softmax, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const size_t axis = softmax.axis(x->rank());
  const Ints order =
      order_with_last(builder.operand(x), axis_flags({static_cast<int64_t>(axis)}, x->rank()));
  Shape others = x->shape;
  others[axis] = 1;
  const Shape rows{product(others), x->shape[axis]};
  const Operand source = dense_as_stored(x, order, builder);
  const Operand y =
      builder.allocate_for(node.output(), order, builder.is_activation(source, x->type));
  builder.add_step(SoftmaxDesc{softmax.is_log}, {with_shape(source, rows)}, {with_shape(y, rows)});
  return true;
}

const Registered<Lowering> softmax_lowerings{lowering_of<Softmax>(lower_softmax)};

}  // namespace
}  // namespace ingot
