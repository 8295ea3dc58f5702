// Splits a wide convolution with few filters, such as the last layer of an image generator.
#include "ops/expr.h"
#include "ops/nn/window.h"
#include "rewrite/layer_rules.h"

namespace ingot {

/// Tensor cores compute at least 32 filters. So each column of the window gets filters of its own,
/// in a convolution that is one pixel wide, and their results are shifted and added.
bool split_conv_by_columns(RewriteSite& site) {
  constexpr int64_t tile_filters = 32;
  constexpr int64_t fewest_columns = 5;
  constexpr int64_t fewest_products = 512;
  const Node& node = site.node;
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || node.inputs[0]->rank() != 4 ||
      !node.inputs[1]->constant) {
    return false;
  }
  const Ints sizes = evaluate(node.inputs[1]->shape);
  const int64_t filters = sizes[0];
  const int64_t columns = sizes[3];
  if (columns < fewest_columns || filters * columns > tile_filters || filters == 0 ||
      product(sizes) < fewest_products * filters) {
    return false;
  }
  const std::vector<WindowAxis> axes = conv->axes(node.inputs[0]->shape, node.inputs[1]->shape);
  const WindowAxis& down = axes[0];
  const WindowAxis& across = axes[1];
  if (across.stride != 1 || !down.pad_before.is_static() || !down.pad_after.is_static()) {
    return site.decline("the window strides across, or its padding depends on the size");
  }

  const Expr weights = Expr(site.build, node.inputs[1])
                           .transposed({3, 0, 1, 2})
                           .reshaped({columns * filters, sizes[1], sizes[2], 1})
                           .padded(0, 0, tile_filters - columns * filters);
  const Attributes window{{"strides", Ints{down.stride, 1}},
                          {"dilations", Ints{down.dilation, 1}},
                          {"pads", Ints{down.pad_before.value(), 0, down.pad_after.value(), 0}}};
  Expr parts = Expr(site.build, node.inputs[0]).apply("Conv", {weights}, window);
  if (across.pad_before != 0 || across.pad_after != 0) {
    parts = parts.padded(3, across.pad_before, across.pad_after);
  }
  Expr sum;
  if (Value* bias = node.input(Conv::bias_input)) sum = Expr(site.build, bias).unsqueezed({1, 2});
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t shift = column * across.dilation;
    // Unlike a Slice, a Pad that crops gives plain sizes.
    const Expr part = parts.sliced(1, column * filters, (column + 1) * filters)
                          .padded(3, -shift, shift + 1 - across.reach());
    sum = plus_optional(part, sum);
  }
  return site.replace_with(sum);
}

}  // namespace ingot
