// Deformable convolution, as sampling with gathers and then a 1x1 convolution.
#include "import/ops/translate.h"
#include "ops/nn/window.h"

namespace ingot::onnx {
namespace {

/// Where each tap of each window falls along one of `count` spatial axes, before any padding is
/// taken off. The result has an axis for each axis of the kernel, then one for each of the output.
Expr tap_places(SourceNode& node, int64_t axis, int64_t count, const Dim& taps, int64_t dilation,
                const Dim& windows, int64_t stride) {
  const Expr in_kernel = node.positions(taps, 2 * count - 1 - axis) * node.integer(dilation);
  return in_kernel + node.positions(windows, count - 1 - axis) * node.integer(stride);
}

/// Interpolates linearly in `x`, which is [batch, groups, channels, pixels], with zeros all round.
/// There are `coordinates` for each axis of `sizes`, each [batch, groups, 1, samples].
Expr sampled(SourceNode& node, Expr x, const Shape& sizes, const std::vector<Expr>& coordinates) {
  Shape shape = x->shape;
  shape[3] = coordinates[0].size(3);
  Expr sum;
  for (Position corner(Ints(sizes.size(), 2)); corner.is_valid(); corner.advance()) {
    Expr weight = x.number(1);
    Expr pixel = node.integer(0);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Expr exact = coordinates[axis];
      const Expr nearby = exact.apply("Floor") + static_cast<double>(corner[axis]);
      const Expr last = node.integer(sizes[axis] - 1);
      const Expr place =
          nearby.cast(last->type).apply("Max", {last.number(0)}).apply("Min", {last});
      const Expr share = (exact - nearby).apply("Abs").apply("Neg") + 1;
      weight = equal(place.cast(x->type), nearby).choose(weight * share, x.number(0));
      pixel = pixel * node.integer(sizes[axis]) + place;
    }
    const Expr values = x.apply("GatherElements", {pixel.expanded(shape)}, {{"axis", int64_t{3}}});
    sum = plus_optional(values * weight, sum);
  }
  return sum;
}

Values deform_conv(SourceNode& node) {
  constexpr int64_t most_axes = 6;
  const Expr x = node.input(0).floating("the input").widened();
  const Shape image = spatial_sizes(x);
  const int64_t count = std::ssize(image);
  if (count > most_axes) fail("more than {} spatial axes are not supported", most_axes);
  const Expr weights = node.input(1).widened();
  const int64_t offset_groups = node.attributes.take_int("offset_group", 1);
  const Conv conv(node.attributes);
  const std::vector<WindowAxis> axes = conv.axes(x->shape, weights->shape);
  const Shape kernel = spatial_sizes(weights);
  Shape output;
  for (const WindowAxis& axis : axes) output.push_back(axis.output);
  const Dim batch = x.size(0);
  const Dim taps = product(kernel);
  const Shape per_sample{batch, offset_groups, 1, taps * product(output)};

  const Expr offsets =
      node.input(2)
          .with_shape(joined({batch, taps * offset_groups * count}, output), "the offset")
          .widened()
          .reshaped({batch, offset_groups, taps, count, product(output)});
  std::vector<Expr> coordinates;
  for (int64_t i = 0; i < count; ++i) {
    const WindowAxis& axis = axes[i];
    const Expr places =
        tap_places(node, i, count, axis.kernel, axis.dilation, axis.output, axis.stride);
    const Expr regular = (places - node.integer(axis.pad_before))
                             .cast(x->type)
                             .expanded(joined(kernel, output))
                             .reshaped({taps, product(output)});
    coordinates.push_back((offsets.gathered(node.integer(i), 3) + regular).reshaped(per_sample));
  }
  const Dim group_channels = node.divided(x.size(1), offset_groups, "the channels");
  Expr columns = sampled(node, x.reshaped({batch, offset_groups, group_channels, product(image)}),
                         image, coordinates);
  if (const Expr mask = node.optional_input(4)) {
    const Shape shape = joined({batch, taps * offset_groups}, output);
    columns = columns * mask.with_shape(shape, "the mask").widened().reshaped(per_sample);
  }
  // With a channel for each tap, what remains is a 1x1 convolution.
  const Shape ones(count, 1);
  const Expr bias = node.optional_input(3);
  const Expr filters = weights.reshaped(joined({weights.size(0), weights.size(1) * taps}, ones));
  return {columns.reshaped(joined({batch, x.size(1) * taps}, output))
              .apply("Conv", {filters, bias ? bias.widened() : bias}, {{"group", conv.groups}})
              .cast(node.input(0)->type)};
}

const Registered<Translation> deform_conv_translations{
    {"DeformConv", 5, deform_conv},
};

}  // namespace
}  // namespace ingot::onnx
