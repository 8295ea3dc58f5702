#include "plan/lower/volumes.h"

#include "plan/lower/operands.h"

namespace ingot {
namespace {

void stack_weights(ConvDesc& conv) {
  const int64_t planes = conv.depth.kernel;
  const Ints shape{conv.filters, planes * conv.group_channels(), conv.axes[0].kernel,
                   conv.axes[1].kernel};
  const int64_t plane_taps = shape[2] * shape[3];
  if (planes > 1) {
    const Tensor by_channel = conv.weights->constant.value().reshaped(
        {conv.filters, conv.group_channels(), planes, plane_taps});
    auto stacked = std::make_shared<Value>(*conv.weights);
    stacked->constant = transposed(by_channel, {0, 2, 1, 3}).reshaped(shape);
    stacked->shape = to_shape(shape);
    conv.weights = stacked.get();
    conv.own_weights = std::move(stacked);
  }
  conv.channels *= planes;
  conv.channel_stride = plane_taps;
  conv.depth = {};
}

}  // namespace

Operand with_planes_stacked(const Operand& volume, ConvDesc& conv, ScheduleBuilder& builder) {
  const WindowAxis depth = conv.depth;
  const Shape& shape = volume.shape;
  const Shape image{shape[0] * depth.output, shape[2], shape[3], conv.channels * depth.kernel};
  const int64_t channels = conv.group_channels();
  stack_weights(conv);
  if (const auto view = depth.is_identity() ? volume.reshaped(image) : std::nullopt) {
    return volume.seen_as(*view);
  }
  const Strided grouped{
      joined(axes_of(shape, 0, 4), {conv.groups, channels}),
      joined(axes_of(volume.strides, 0, 4), {volume.strides[4] * channels, volume.strides[4]}),
      volume.offset};
  const DataType type = builder.operand_type(volume.type);
  const Operand stacked = builder.allocate(
      {shape[0], depth.output, shape[2], shape[3], conv.groups, channels * depth.kernel},
      first_integers(6), type);
  const Program padding{{.kind = Instruction::Kind::literal,
                         .type = type,
                         .literal = scalar_tensor(type, conv.padding)}};
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    const Dim start = Dim(tap * depth.dilation) - depth.pad_before;
    const auto outputs_before = [&](const Dim& plane) {
      return min_of(floor_div(max_of(plane - start, 0) + (depth.stride - 1), depth.stride),
                    depth.output);
    };
    const Dim first = outputs_before(0);
    const Dim end = outputs_before(depth.input);
    const auto part = [&](const Dim& from, const Dim& to) {
      return stacked.seen_as(
          stacked.sliced(5, tap * channels, channels).sliced(1, from, to - from));
    };
    if (first != 0) builder.add_pointwise(padding, {}, part(0, first));
    if (end != depth.output) builder.add_pointwise(padding, {}, part(end, depth.output));
    if (end == first) continue;
    builder.add_copy(
        volume.seen_as(grouped.sliced(1, start + first * depth.stride, end - first, depth.stride)),
        part(first, end));
  }
  return with_shape(stacked, image);
}

}  // namespace ingot
