#include "plan/steps/pool.h"

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_pool(const Node& node, const Pool& pool, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  if (x->rank() > 4 || node.outputs.size() > 1) return false;
  const Ints order = channels_last(x->rank());
  const Operand source = dense_as_stored(x, order, builder);
  const Operand y =
      builder.allocate_for(node.output(), order, builder.is_activation(source, x->type));
  builder.add_step(PoolDesc{as_image_axes(pool.axes(x->shape)), pool.kind}, {as_image(source)},
                   {as_image(y)});
  return true;
}

const Registered<Lowering> pool_lowerings{lowering_of<Pool>(lower_pool)};

}  // namespace
}  // namespace ingot
