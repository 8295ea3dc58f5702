#include "plan/steps/layer_norm.h"

#include <algorithm>

#include "ops/nn/normalization.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_layer_norm(const Node& node, const LayerNormalization& norm, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const size_t axis = norm.axis(x->rank());
  const Shape normalised = axes_of(x->shape, axis, x->rank());
  if (node.outputs.size() > 1 || !is_static(normalised)) return false;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Shape& shape = node.inputs[i]->shape;
    const size_t extra = shape.size() - std::min(shape.size(), normalised.size());
    if (product(axes_of(shape, 0, extra)) != 1) return false;
  }
  const Shape rows{product(axes_of(x->shape, 0, axis)), product(normalised)};
  std::vector<bool> is_normalised(x->shape.size(), true);
  std::fill_n(is_normalised.begin(), axis, false);
  const Ints order = order_with_last(builder.operand(x), is_normalised);
  std::vector<Operand> inputs{with_shape(dense_as_stored(x, order, builder), rows)};
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    Operand list = builder.dense(node.inputs[i], DataType::float32);
    if (list.shape.size() > normalised.size()) {
      list = with_shape(
          list, axes_of(list.shape, list.shape.size() - normalised.size(), list.shape.size()));
    }
    list = builder.dense(list.seen_as(list.broadcast_to(normalised)), DataType::float32);
    inputs.push_back(with_shape(list, {rows[1]}));
  }
  builder.add_step(LayerNormDesc{norm.epsilon}, inputs,
                   {with_shape(builder.allocate_for(node.output(), order, true), rows)});
  return true;
}

const Registered<Lowering> layer_norm_lowerings{lowering_of<LayerNormalization>(lower_layer_norm)};

}  // namespace
}  // namespace ingot
