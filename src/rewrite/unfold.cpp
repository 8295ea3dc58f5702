#include "rewrite/unfold.h"

namespace ingot {

Expr with_padding(Expr x, std::span<const WindowAxis> axes) {
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    x = x.padded(2 + i, axes[i].pad_before, axes[i].pad_after);
  }
  return x;
}

Expr unfolded(NodeBuilder& build, Expr padded, std::span<const WindowAxis> axes) {
  const auto integer = [&](const Dim& size) {
    return Expr(build, build.sizes({size}, DataType::int64, {}));
  };
  const auto positions = [&](const Dim& count, int64_t step) {
    return (integer(0).apply("Range", {integer(count), integer(1)}) * integer(step))
        .reshaped({count});
  };
  Ints tap_axes;
  Ints pixel_axes;
  for (const WindowAxis& axis : axes) {
    tap_axes.push_back(2 + 2 * std::ssize(pixel_axes));
    pixel_axes.push_back(tap_axes.back() + 1);
    const Expr indices =
        positions(axis.kernel, axis.dilation).unsqueezed({1}) + positions(axis.output, axis.stride);
    padded = padded.gathered(indices, tap_axes.back());
  }
  return padded.transposed(joined(joined({0, 1}, tap_axes), pixel_axes));
}

}  // namespace ingot
