// Brings single nodes into the forms that `step.h` promises to kernels.
#include <algorithm>

#include "ops/math/matrix.h"
#include "ops/nn/normalization.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

Operand as_stored(const Value* value, ScheduleBuilder& builder) {
  const Operand source = builder.operand(value);
  const DataType type = builder.kernel_type(value);
  return source.type == type ? source : builder.dense(source, type);
}

Operand dense_as_stored(const Value* value, const Ints& order, ScheduleBuilder& builder) {
  return builder.dense(builder.operand(value), order, builder.kernel_type(value));
}

Operand as_activation(const Value* value, ScheduleBuilder& builder) {
  const Operand source = builder.operand(value);
  const DataType type = builder.backend.storage_type(value->type, true);
  return source.type == type ? source : builder.dense(source, type);
}

/// The value's own storage order, with the flagged axes moved behind the others.
Ints order_with_last(const Operand& source, const std::vector<bool>& is_last) {
  Ints order = source.storage_order();
  std::erase_if(order, [&](int64_t axis) { return is_last[axis]; });
  for (int64_t axis = 0; axis < std::ssize(is_last); ++axis) {
    if (is_last[axis]) order.push_back(axis);
  }
  return order;
}

/// A stack of matrices as [outer, inner, rows, columns]. Copies it if its leading axes do not
/// merge.
Operand as_stack(Operand matrices, ScheduleBuilder& builder) {
  Shape shape = matrices.shape;
  while (shape.size() < 4) shape.insert(shape.begin(), 1);
  const size_t rank = shape.size();
  shape = {product(axes_of(shape, 0, rank - 3)), shape[rank - 3], shape[rank - 2], shape[rank - 1]};
  if (rank == matrices.shape.size() && rank == 4) return matrices;
  if (const auto view = matrices.reshaped(shape)) return matrices.seen_as(*view);
  return with_shape(builder.dense(matrices, matrices.type), shape);
}

bool lower_matmul(const Node& node, ScheduleBuilder& builder) {
  Operand a = as_activation(node.inputs[0], builder);
  Operand b = as_activation(node.inputs[1], builder);
  const Value* result = node.output();
  const size_t matrix_axes = (a.shape.size() > 1 ? 1 : 0) + (b.shape.size() > 1 ? 1 : 0);
  const Shape batch = axes_of(result->shape, 0, result->shape.size() - matrix_axes);
  if (a.shape.size() == 1) a = a.seen_as({{1, a.shape[0]}, {0, a.strides[0]}, a.offset});
  if (b.shape.size() == 1) b = b.seen_as({{b.shape[0], 1}, {b.strides[0], 0}, b.offset});
  for (Operand* side : {&a, &b}) {
    Shape shape = batch;
    shape.insert(shape.end(), side->shape.end() - 2, side->shape.end());
    *side = as_stack(side->seen_as(side->broadcast_to(shape)), builder);
  }
  const Operand y = builder.allocate_for(result, first_integers(result->rank()), true);
  builder.add_step(MatMulDesc{}, {a, b},
                   {with_shape(y, {a.shape[0], a.shape[1], a.shape[2], b.shape[3]})});
  return true;
}

bool lower_attention(const Node& node, const Attention& attention, ScheduleBuilder& builder) {
  const Value* result = node.output();
  const size_t rank = result->shape.size();
  if (!node.inputs[0]->shape.back().is_static() || !result->shape.back().is_static()) return false;
  std::vector<Operand> inputs;
  for (size_t i = 0; i < 3; ++i) {
    Operand side = as_stack(as_activation(node.inputs[i], builder), builder);
    if (i == 1) side = side.seen_as(side.transposed({0, 1, 3, 2}));
    inputs.push_back(is_aligned(side) ? side : builder.dense(side, side.type));
  }
  if (const Value* mask = node.input(Attention::mask_input)) {
    Shape scores = result->shape;
    scores.back() = node.inputs[1]->shape.back();
    const Operand source = as_stored(mask, builder);
    inputs.push_back(as_stack(source.seen_as(source.broadcast_to(scores)), builder));
  }
  // Heads are stored side by side, as the projection that usually follows wants them.
  Ints order = first_integers(rank);
  if (rank == 4 && !result->is_output) order = {0, 2, 1, 3};
  const Operand y = as_stack(builder.allocate_for(result, order, true), builder);
  builder.add_step(AttentionDesc{attention.scale, attention.zeroes_nan_rows}, inputs, {y});
  return true;
}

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

bool lower_softmax(const Node& node, const Softmax& softmax, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const size_t axis = softmax.axis(x->rank());
  const Ints order =
      order_with_last(builder.operand(x), axis_flags({static_cast<int64_t>(axis)}, x->rank()));
  Shape others = x->shape;
  others[axis] = 1;
  const Shape rows{product(others), x->shape[axis]};
  const Operand source = dense_as_stored(x, order, builder);
  const Operand y =
      builder.allocate_for(node.output(), order, builder.is_activation(source, x->type));
  builder.add_step(SoftmaxDesc{softmax.is_log}, {with_shape(source, rows)}, {with_shape(y, rows)});
  return true;
}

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

}  // namespace

Ints channels_last(size_t rank) {
  Ints order = first_integers(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Operand as_image(const Operand& operand) {
  Strided image = operand.transposed(channels_last(operand.shape.size()));
  if (image.shape.size() == 3) {
    image.shape.insert(image.shape.begin() + 1, 1);
    image.strides.insert(image.strides.begin() + 1, image.strides[0]);
  }
  return operand.seen_as(image);
}

std::array<WindowAxis, 2> as_image_axes(const std::vector<WindowAxis>& axes) {
  return {axes.size() == 2 ? axes.front() : WindowAxis(), axes.back()};
}

Operand with_shape(const Operand& operand, const Shape& shape) {
  Operand result = operand.seen_as(Strided::dense(shape));
  result.offset = operand.offset;
  return result;
}

bool lower_to_kernel(const Node& node, ScheduleBuilder& builder) {
  if (node.as<MatMul>()) return lower_matmul(node, builder);
  if (const auto* op = node.as<Attention>()) return lower_attention(node, *op, builder);
  if (const auto* op = node.as<LayerNormalization>()) return lower_layer_norm(node, *op, builder);
  if (const auto* op = node.as<Softmax>()) return lower_softmax(node, *op, builder);
  if (const auto* op = node.as<Pool>()) return lower_pool(node, *op, builder);
  if (const auto* op = node.as<Reduce>()) return lower_reduce(node, *op, builder);
  if (const auto* op = node.as<CumSum>()) return lower_cumsum(node, *op, builder);
  return false;
}

}  // namespace ingot
