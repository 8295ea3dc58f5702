// Folds nearest-neighbour upsampling into the convolution that follows it.
#include <algorithm>

#include "ops/expr.h"
#include "ops/nn/resize.h"
#include "ops/nn/window.h"
#include "rewrite/layer_rules.h"

namespace ingot {
namespace {

/// Whether the node makes four copies of each pixel of an image.
bool doubles_pixels(const Node& node) {
  using formulas::ResizeRule;
  const Resize& resize = *node.as<Resize>();
  const Shape& x = node.inputs[0]->shape;
  const InputInfos inputs(node.inputs);
  if (x.size() != 4 || node.output()->shape != Shape{x[0], x[1], x[2] * 2, x[3] * 2} ||
      resize.rule.mode != formulas::Interpolation::nearest ||
      resize.reads(inputs, Resize::sizes_input)) {
    return false;
  }
  if (resize.reads(inputs, Resize::scales_input)) {
    const auto& scales = node.inputs[Resize::scales_input]->constant;
    const Ints axes = resize.listed_axes(4);
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      if (!scales || real_at(*scales, i) != (axes[i] < 2 ? 1 : 2)) return false;
    }
  }
  const ResizeRule::Rounding rounding = resize.rule.rounding;
  switch (resize.rule.coordinates) {
    case ResizeRule::Coordinates::asymmetric:
      return rounding == ResizeRule::Rounding::down || rounding == ResizeRule::Rounding::half_down;
    case ResizeRule::Coordinates::half_pixel:
    case ResizeRule::Coordinates::pytorch_half_pixel:
      return rounding == ResizeRule::Rounding::half_down ||
             rounding == ResizeRule::Rounding::half_up;
    default: return false;
  }
}

}  // namespace

/// Two neighbouring taps always meet the same pixel, so their weights can be summed. That gives a
/// transposed convolution of stride 2, with 4 products for each result where 3 x 3 taps had 9.
bool fold_upsampling_into_conv(RewriteSite& site) {
  const Node& node = site.node;
  const auto* conv = node.as<Conv>();
  const Node* resize = conv != nullptr ? private_producer<Resize>(node.inputs[0]) : nullptr;
  if (resize == nullptr || !node.inputs[1]->constant) return false;
  if (!doubles_pixels(*resize)) return site.decline("the Resize does not just double the pixels");
  const auto is_usual = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.pad_before == 1 &&
           axis.pad_after == 1;
  };
  if (conv->groups != 1 ||
      !std::ranges::all_of(conv->axes(node.inputs[0]->shape, node.inputs[1]->shape), is_usual)) {
    return site.decline("the convolution is not a plain, padded 3 x 3");
  }
  Expr weights = Expr(site.build, node.inputs[1]).transposed({1, 0, 2, 3}).widened();
  for (const int64_t axis : {2, 3}) {
    const Expr flipped = weights.sliced(axis, -1, -4, -1);
    weights = flipped.padded(axis, 0, 1) + flipped.padded(axis, 1, 0);
  }
  const Expr x(site.build, resize->inputs[0]);
  return site.replace_with(x.apply("ConvTranspose",
                                   {weights.cast(x->type), node.input(Conv::bias_input)},
                                   {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}}));
}

}  // namespace ingot
