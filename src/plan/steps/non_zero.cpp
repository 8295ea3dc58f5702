#include "plan/steps/non_zero.h"

#include "ops/tensor/generator.h"
#include "plan/lower/lowering.h"
#include "plan/steps/host.h"

namespace ingot {
namespace {

bool lower_non_zero(const Node& node, const NonZero& /*op*/, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  if (x->shape.size() > NonZeroDesc::most_axes) return false;
  const Operand source = dense_as_stored(x, first_integers(x->rank()), builder);
  const Dim tiles = floor_div(product(x->shape) + (non_zero_tile - 1), non_zero_tile);
  const Operand starts = builder.allocate({tiles}, {0}, DataType::int64);
  const Operand count = builder.allocate({1}, {0}, DataType::int64);
  builder.add_step(CountNonZeroDesc{}, {source}, {starts, count});
  builder.add_step(ShapeReadbackDesc{.node = &node, .reads_count = true, .counted_axis = 1},
                   {count}, {});
  builder.add_step(NonZeroDesc{}, {source, starts},
                   {builder.allocate_for(node.output(), {0, 1}, false)});
  return true;
}

const Registered<Lowering> non_zero_lowerings{
    counting_own_results(lowering_of<NonZero>(lower_non_zero, takes_any_type))};

}  // namespace
}  // namespace ingot
