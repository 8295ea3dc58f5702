#include "plan/steps/selection.h"

#include <algorithm>

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_top_k(const Node& node, const TopK& top_k, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const Shape& shape = node.output()->shape;
  const auto axis = static_cast<int64_t>(top_k.axis(x->rank()));
  Ints order = builder.operand(x).storage_order();
  std::erase(order, axis);
  order.push_back(axis);
  const Operand source = builder.dense(builder.operand(x), order, builder.kernel_type(x));
  const std::vector<size_t> cuts{order.size() - 1};
  std::vector<Operand> outputs;
  for (const DataType type : {source.type, DataType::int64}) {
    const Operand output = builder.allocate(shape, order, type);
    if (outputs.size() < node.outputs.size()) builder.place(node.outputs[outputs.size()], output);
    outputs.push_back(with_shape(output, merged(shape, order, cuts)));
  }
  builder.add_step(TopKDesc{&top_k}, {with_shape(source, merged(x->shape, order, cuts))}, outputs);
  return true;
}

bool lower_arg_extreme(const Node& node, const ArgExtreme& search, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const auto axis = static_cast<int64_t>(search.axis(x->rank()));
  const Ints order = builder.operand(x).storage_order();
  const size_t place = std::ranges::find(order, axis) - order.begin();
  const Shape parts = merged(x->shape, order, {place, place + 1});
  Ints result_order = order;
  if (!search.keeps_axis) {
    std::erase(result_order, axis);
    for (int64_t& other : result_order) other -= other > axis ? 1 : 0;
  }
  const Operand source = builder.dense(builder.operand(x), order, builder.kernel_type(x));
  const Operand result = builder.allocate_for(node.output(), result_order, false);
  builder.add_step(ArgExtremeDesc{&search}, {with_shape(source, parts)},
                   {with_shape(result, {parts[0], parts[2]})});
  return true;
}

const Registered<Lowering> selection_lowerings{
    lowering_of<TopK>(lower_top_k, takes_any_type),
    lowering_of<ArgExtreme>(lower_arg_extreme, takes_any_type)};

}  // namespace
}  // namespace ingot
