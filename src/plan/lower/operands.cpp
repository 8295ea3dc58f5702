#include "plan/lower/operands.h"

#include <algorithm>

namespace ingot {

Operand as_stored(const Value* value, ScheduleBuilder& builder) {
  const Operand source = builder.operand(value);
  const DataType type = builder.kernel_type(value);
  return source.type == type ? source : builder.dense(source, type);
}

Operand dense_as_stored(const Value* value, const Ints& order, ScheduleBuilder& builder) {
  return builder.dense(builder.operand(value), order, builder.kernel_type(value));
}

std::optional<Operand> as_spaced_image(const Value* value, ScheduleBuilder& builder) {
  const Operand source = builder.operand(value);
  if (!builder.backend.generates_kernels() || value->rank() != 4 ||
      source.type != builder.kernel_type(value)) {
    return std::nullopt;
  }
  const Operand image = as_image(source);
  const Dim& pitch = image.strides[2];
  const Shape spaced{image.shape[0], image.shape[1], image.shape[2], pitch};
  const bool fits = pitch.is_static() && pitch.value() > 0 && is_aligned(image) &&
                    image.shape[3].is_multiple_of(vector_elements) &&
                    image.strides == Strided::dense(spaced).strides;
  return fits ? std::optional(image) : std::nullopt;
}

Operand as_activation(const Value* value, ScheduleBuilder& builder) {
  const Operand source = builder.operand(value);
  const DataType type = builder.operand_type(value->type);
  return source.type == type ? source : builder.dense(source, type);
}

Ints order_with_last(const Operand& source, const std::vector<bool>& is_last) {
  Ints order = source.storage_order();
  std::erase_if(order, [&](int64_t axis) { return is_last[axis]; });
  for (int64_t axis = 0; axis < std::ssize(is_last); ++axis) {
    if (is_last[axis]) order.push_back(axis);
  }
  return order;
}

Operand as_stack(Operand matrices, ScheduleBuilder& builder) {
  Shape shape = matrices.shape;
  while (shape.size() < 4) shape.insert(shape.begin(), 1);
  const size_t rank = shape.size();
  shape = {product(axes_of(shape, 0, rank - 3)), shape[rank - 3], shape[rank - 2], shape[rank - 1]};
  if (rank == matrices.shape.size() && rank == 4) return matrices;
  if (const auto view = matrices.reshaped(shape)) return matrices.seen_as(*view);
  return with_shape(builder.dense(matrices, matrices.type), shape);
}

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
  return {axes.size() > 1 ? axes[axes.size() - 2] : WindowAxis(), axes.back()};
}

Operand with_shape(const Operand& operand, const Shape& shape) {
  Operand result = operand.seen_as(Strided::dense(shape));
  result.offset = operand.offset;
  return result;
}

Shape merged(const Shape& shape, const Ints& order, const std::vector<size_t>& cuts) {
  Shape parts(cuts.size() + 1, 1);
  for (size_t place = 0; place < order.size(); ++place) {
    Dim& part = parts[std::ranges::upper_bound(cuts, place) - cuts.begin()];
    part = part * shape[order[place]];
  }
  return parts;
}

}  // namespace ingot
