#include "plan/steps/unique.h"

#include "ops/tensor/unique.h"
#include "plan/lower/lowering.h"
#include "plan/steps/host.h"

namespace ingot {
namespace {

bool lower_unique(const Node& node, const Unique& op, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  if (!op.is_sorted() || node.output()->rank() != 1) return false;
  const Shape list{product(x->shape)};
  const Operand source = with_shape(dense_as_stored(x, first_integers(x->rank()), builder), list);
  std::vector<Operand> outputs;
  for (size_t i = 0; i < UniqueDesc::total; ++i) {
    outputs.push_back(builder.allocate(list, {0}, i == 0 ? source.type : DataType::int64));
    if (i >= node.outputs.size()) continue;
    builder.place(node.outputs[i], with_shape(outputs.back(), node.outputs[i]->shape));
  }
  outputs.push_back(builder.allocate({1}, {0}, DataType::int64));
  builder.add_step(UniqueDesc{}, {source}, outputs);
  builder.add_step(ShapeReadbackDesc{&node, true}, {outputs.back()}, {});
  return true;
}

const Registered<Lowering> unique_lowerings{
    counting_own_results(lowering_of<Unique>(lower_unique, takes_any_type))};

}  // namespace
}  // namespace ingot
