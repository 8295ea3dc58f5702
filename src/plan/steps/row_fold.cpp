#include "plan/steps/row_fold.h"

#include <algorithm>

#include "ops/math/cum_prod.h"
#include "ops/math/reduction.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

/// Takes what the back end's FP32 kernels leave.
bool has_other_type(const Node& node, const Backend& backend) {
  return takes_any_type(node, backend) && !backend.handles(node);
}

/// The value as [rows, length], where `order` ends in the `count` axes that make a row.
Operand as_rows(const Value* x, const Ints& order, size_t count, ScheduleBuilder& builder) {
  return with_shape(dense_as_stored(x, order, builder),
                    merged(x->shape, order, {order.size() - count}));
}

ScalarOp scalar_op_of(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::max: return ScalarOp::max;
    case ReduceKind::min: return ScalarOp::min;
    case ReduceKind::product: return ScalarOp::mul;
    default: return ScalarOp::add;
  }
}

bool lower_reduce(const Node& node, const Reduce& reduce, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const auto is_reduced = reduce.reduced_axes(InputInfos(node.inputs));
  if (!is_reduced) return false;
  Ints order = first_integers(x->rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return !(*is_reduced)[axis]; });
  const Operand rows =
      as_rows(x, order, std::count(is_reduced->begin(), is_reduced->end(), true), builder);
  const Operand y =
      builder.allocate_for(node.output(), first_integers(node.output()->rank()), false);
  builder.add_step(RowFoldDesc{scalar_op_of(reduce.kind), reduce.kind == ReduceKind::mean}, {rows},
                   {with_shape(y, {rows.shape[0]})});
  return true;
}

template <class Op, ScalarOp Combine>
bool lower_scan(const Node& node, const Op& op, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const auto& axis = node.inputs[1]->constant;
  if (!axis) return false;
  const Ints order = order_with_last(builder.operand(x), axis_flags(integers_of(*axis), x->rank()));
  const Operand rows = as_rows(x, order, 1, builder);
  const RowFoldDesc desc{.op = Combine,
                         .is_scan = true,
                         .is_exclusive = op.is_exclusive,
                         .is_reversed = op.is_reversed};
  builder.add_step(desc, {rows},
                   {with_shape(builder.allocate_for(node.output(), order, false), rows.shape)});
  return true;
}

const Registered<Lowering> row_fold_lowerings{
    lowering_of<Reduce>(lower_reduce, has_other_type),
    lowering_of<CumSum>(lower_scan<CumSum, ScalarOp::add>, has_other_type),
    lowering_of<CumProd>(lower_scan<CumProd, ScalarOp::mul>, takes_any_type)};

}  // namespace

Tensor RowFoldDesc::identity(DataType type) const {
  DataType total = is_unsigned(type) ? DataType::uint64 : DataType::int64;
  if (is_floating(type)) total = DataType::float64;
  if (op == ScalarOp::add || op == ScalarOp::mul) {
    return scalar_tensor(total, op == ScalarOp::add ? 0 : 1);
  }
  // The reference knows each type's extremes.
  AttributeReader defaults({});
  const Reduce extreme(defaults, op == ScalarOp::max ? ReduceKind::max : ReduceKind::min);
  Tensor result(type, {1});
  extreme.reference(std::vector{Tensor(type, {0})}, {&result, 1});
  return converted(result, total);
}

}  // namespace ingot
