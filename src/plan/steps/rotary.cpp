#include "plan/steps/rotary.h"

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

constexpr int64_t step_rank = 4;

/// The two halves of a whole head are better left to the decomposition: it is one element-wise step
/// with long rows, and can fuse with its neighbours.
bool needs_own_kernel(const Node& node, const Backend& backend) {
  const Value* x = node.inputs[0];
  const auto* op = node.as<RotaryEmbedding>();
  return takes_floats(node, backend) && x->rank() <= step_rank && x->shape.back().is_static() &&
         fits_in_float(node.inputs[1]->type) && fits_in_float(node.inputs[2]->type) &&
         (op->is_interleaved || x->shape.back() != op->width_in(x->shape));
}

bool lower_rotary(const Node& node, const RotaryEmbedding& op, ScheduleBuilder& builder) {
  const Value* result = node.output();
  std::vector<bool> is_last(result->rank());
  is_last.back() = true;
  const Ints order = result->is_output ? first_integers(result->rank())
                                       : order_with_last(builder.operand(node.inputs[0]), is_last);
  const auto as_rows = [&](const Operand& operand) {
    Shape shape = result->shape;
    shape.back() = operand.shape.back();
    const Strided rows = operand.broadcast_to(shape).transposed(order);
    return operand.seen_as(
        rows.broadcast_to(joined(Shape(step_rank - result->rank(), 1), rows.shape)));
  };
  std::vector<Operand> inputs;
  for (const Value* input : node.inputs) {
    const Operand stored = as_stored(input, builder);
    inputs.push_back(
        as_rows(stored.strides.back() == 1 ? stored : builder.dense(stored, stored.type)));
  }
  const bool is_activation = builder.is_activation(inputs[0], result->type);
  const Operand y = as_rows(builder.allocate_for(result, order, is_activation));
  builder.add_step(RotaryDesc{{op.width_in(result->shape).value(), op.is_interleaved}}, inputs,
                   {with_shape(y, y.shape)});
  return true;
}

const Registered<Lowering> rotary_lowerings{
    lowering_of<RotaryEmbedding>(lower_rotary, needs_own_kernel)};

}  // namespace
}  // namespace ingot
