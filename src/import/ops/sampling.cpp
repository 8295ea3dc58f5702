// Operators that sample an image at given coordinates, or make such coordinates.
#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

Values roi_align(SourceNode& node) {
  Attributes attributes = node.attributes.take_rest();
  if (node.opset < 16) attributes.emplace("coordinate_transformation_mode", "output_half_pixel");
  return {node.build.add("RoiAlign", node.inputs, attributes)};
}

/// Integers are sampled as real numbers, and the result is cast back.
Values grid_sample(SourceNode& node) {
  const Expr x = node.input(0);
  if (is_floating(x->type)) return node.unchanged();
  node.inputs[0] = x.cast(element_bytes(x->type) > 2 ? DataType::float64 : DataType::float32);
  return {node.expr(node.unchanged().front()).cast(x->type)};
}

Values microsoft_grid_sample(SourceNode& node) {
  return {node.spell("GridSample", node.inputs, node.attributes.take_rest(), 16)};
}

Values affine_grid(SourceNode& node) {
  const Shape size = node.sizes_in(node.input(1), "size");
  if (size.size() != 4 && size.size() != 5) fail("size {} must have 4 or 5 entries", size);
  const int64_t axes = std::ssize(size) - 2;
  const Expr theta = node.input(0).floating("theta").with_rank(3, "theta");
  const Dim batch = theta.size(0);
  node.require_equal(batch, size[0], "theta {} does not fit size {}", {theta->shape, size});
  const Expr columns = theta.with_shape({batch, axes, axes + 1}, "theta").widened();
  const auto column = [&](int64_t index) {
    return columns.gathered(node.integer(index), 2).unsqueezed(axes_between(1, axes + 1));
  };
  const bool aligns_corners = node.attributes.take_flag("align_corners", false);
  Expr grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Dim& count = size[2 + axis];
    const Expr steps = node.positions(count, axes - axis).cast(columns->type) * 2;
    const Dim span = aligns_corners ? max_of(count - 1, 1) : count;
    const Expr places =
        (aligns_corners ? steps : steps + 1) / node.integer(span).cast(steps->type) - 1;
    grid = grid + places * column(axes - 1 - axis);
  }
  return {grid.cast(theta->type)};
}

const Registered<Translation> sampling_translations{
    {"AffineGrid", 2, affine_grid},
    {"GridSample", 2, grid_sample},
    {"RoiAlign", 3, roi_align},
    {"com.microsoft.GridSample", 2, microsoft_grid_sample},
};

}  // namespace
}  // namespace ingot::onnx
