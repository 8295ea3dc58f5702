#include "plan/steps/reduce.h"

#include <algorithm>

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

/// The sizes of the axes before, among and after the flagged ones, if those are neighbours.
std::optional<Shape> split_around(const Shape& shape, const Ints& order,
                                  const std::vector<bool>& is_flagged) {
  Shape parts{1, 1, 1};
  size_t part = 0;
  for (const int64_t axis : order) {
    if (shape[axis] == 1) continue;
    if (is_flagged[axis] && part == 2) return std::nullopt;
    if (is_flagged[axis]) part = 1;
    if (!is_flagged[axis] && part == 1) part = 2;
    parts[part] = parts[part] * shape[axis];
  }
  return parts;
}

bool lower_reduce(const Node& node, const Reduce& reduce, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const auto is_reduced = reduce.reduced_axes(InputInfos(node.inputs));
  if (!is_reduced) return false;
  Ints order = builder.operand(x).storage_order();
  if (!split_around(x->shape, order, *is_reduced)) {
    order = order_with_last(builder.operand(x), *is_reduced);
  }
  const Shape parts = split_around(x->shape, order, *is_reduced).value();
  Ints result_order;
  for (const int64_t axis : order) {
    const int64_t dropped = std::count(is_reduced->begin(), is_reduced->begin() + axis, true);
    if (reduce.keeps_axes) result_order.push_back(axis);
    if (!reduce.keeps_axes && !(*is_reduced)[axis]) result_order.push_back(axis - dropped);
  }
  const Operand source = dense_as_stored(x, order, builder);
  // A sum or a product can leave the range of FP16 where none of its terms does.
  // A single number costs nothing to keep in high precision, and may be what scales are made of.
  const bool stays_in_range = reduce.kind != ReduceKind::sum &&
                              reduce.kind != ReduceKind::product && parts[0] * parts[2] != 1;
  const Operand y = builder.allocate_for(node.output(), result_order,
                                         stays_in_range && builder.is_activation(source, x->type));
  builder.add_step(ReduceDesc{reduce.kind}, {with_shape(source, parts)},
                   {with_shape(y, {parts[0], parts[2]})});
  return true;
}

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

const Registered<Lowering> reduce_lowerings{lowering_of<Reduce>(lower_reduce),
                                            lowering_of<CumSum>(lower_cumsum)};

}  // namespace
}  // namespace ingot
