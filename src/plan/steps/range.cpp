#include "plan/steps/range.h"

#include "ops/tensor/generator.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_range(const Node& node, const RangeOperator& /*op*/, ScheduleBuilder& builder) {
  const Operand list = builder.allocate_for(node.output(), {0}, false);
  builder.add_step(
      RangeDesc{},
      {builder.dense(node.inputs[0], list.type), builder.dense(node.inputs[2], list.type)}, {list});
  return true;
}

const Registered<Lowering> range_lowerings{lowering_of<RangeOperator>(lower_range, takes_any_type)};

}  // namespace
}  // namespace ingot
