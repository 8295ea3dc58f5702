#include "plan/steps/cumsum.h"

#include "ops/math/reduction.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_cumsum(const Node& node, const CumSum& cumsum, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const auto& given_axis = node.inputs[1]->constant;
  if (!given_axis) return false;
  const size_t axis = checked_axis(integer_at(*given_axis, 0), x->rank());
  const Shape parts{product(axes_of(x->shape, 0, axis)), x->shape[axis],
                    product(axes_of(x->shape, axis + 1, x->rank()))};
  const Ints order = first_integers(x->rank());
  const Operand source = with_shape(dense_as_stored(x, order, builder), parts);
  builder.add_step(CumSumDesc{cumsum.is_exclusive, cumsum.is_reversed}, {source},
                   {with_shape(builder.allocate_for(node.output(), order, false), parts)});
  return true;
}

const Registered<Lowering> cumsum_lowerings{lowering_of<CumSum>(lower_cumsum)};

}  // namespace
}  // namespace ingot
