// Operators whose result is a formula of each element's position.
#include <numbers>
#include <utility>

#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

/// Column minus row, over the last two axes of `x`.
Expr diagonal_numbers(SourceNode& node, Expr x) {
  const Expr columns = node.positions(x.size(-1));
  return columns - node.positions(x.size(-2), 1);
}

Values trilu(SourceNode& node) {
  const Expr x = node.input(0);
  const Expr given = node.optional_input(1);
  const Expr edge = given ? given.reshaped({}) : node.integer(0);
  const Expr diagonals = diagonal_numbers(node, x);
  const bool is_upper = node.attributes.take_flag("upper", true);
  const Expr is_kept = is_upper ? at_most(edge, diagonals) : at_most(diagonals, edge);
  return {is_kept.choose(x, x.number(0))};
}

Values eye_like(SourceNode& node) {
  const Expr x = node.input(0).with_rank(2, "the input");
  const Expr diagonal = node.integer(node.attributes.take_int("k", 0));
  return {equal(diagonal_numbers(node, x), diagonal).cast(node.take_type("dtype", x->type))};
}

Values one_hot(SourceNode& node) {
  Expr indices = node.input(0).cast(DataType::int64);
  const Dim depth = node.size_in(node.input(1).cast(DataType::int64), "depth");
  const Expr values = node.input(2).with_shape({2}, "values");
  const int64_t rank = indices->rank() + 1;
  const auto axis = static_cast<int64_t>(checked_axis(node.attributes.take_int("axis", -1), rank));
  if (node.opset >= 11) {
    indices = less(indices, indices.number(0)).choose(indices + node.integer(depth), indices);
  }
  const Expr classes = node.positions(depth, rank - 1 - axis);
  const Expr off = values.gathered(node.integer(0));
  const Expr on = values.gathered(node.integer(1));
  return {equal(indices.unsqueezed({axis}), classes).choose(on, off)};
}

/// Before opset 13, Hardmax works on everything from `axis` on.
Values hardmax(SourceNode& node) {
  const Expr x = node.input(0).floating("the input");
  const int64_t given_axis = node.attributes.take_int("axis", node.opset < 13 ? 1 : -1);
  auto axis = static_cast<int64_t>(checked_axis(given_axis, x->rank()));
  Expr lanes = x;
  if (node.opset < 13) lanes = x.apply("Flatten", {}, {{"axis", std::exchange(axis, 1)}});
  const Expr best = lanes.apply("ArgMax", {}, {{"axis", axis}});
  const Expr places = node.positions(lanes.size(axis), lanes->rank() - 1 - axis);
  return {equal(best, places).cast(x->type).reshaped(x->shape)};
}

/// The weights are those of a constant, and of cosines of one and two turns over the window.
Values cosine_window(SourceNode& node, double constant, double first, double second) {
  const Dim size = node.size_in(node.input(0), "size");
  const Dim period = node.attributes.take_flag("periodic", true) ? size : size - 1;
  const Expr turns = node.positions(size).cast(DataType::float64);
  const Expr angles = turns * (2 * std::numbers::pi) / node.integer(period).cast(turns->type);
  Expr window = angles.apply("Cos") * -first + constant;
  if (second != 0) window = window + (angles * 2).apply("Cos") * second;
  return {window.cast(node.take_type("output_datatype", DataType::float32))};
}

Values blackman_window(SourceNode& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

Values hann_window(SourceNode& node) { return cosine_window(node, 0.5, 0.5, 0); }

Values hamming_window(SourceNode& node) {
  if (node.opset < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  const float alpha = node.attributes.take_float("alpha", 0.54F);
  return cosine_window(node, alpha, node.attributes.take_float("beta", 0.46F), 0);
}

Values mel_weight_matrix(SourceNode& node) {
  const auto real = [&](size_t input) {
    return node.input(input).reshaped({}).cast(DataType::float64);
  };
  const Dim bands = node.size_in(node.input(0), "num_mel_bins");
  const Dim length = node.size_in(node.input(1), "dft_length");
  // The mel scale's constant factor cancels on the way back to hertz.
  const Expr lowest = (real(3) / 700).apply("Log1p");
  const Expr step = ((real(4) / 700).apply("Log1p") - lowest) / (real(0) + 2);
  const auto edge = [&](double shift) {
    const Expr mels = (node.positions(bands).cast(DataType::float64) + shift) * step + lowest;
    return (mels.apply("Expm1") * 700 * (real(1) + 1) / real(2)).apply("Floor");
  };
  const Expr left = edge(0);
  const Expr centre = edge(1);
  const Expr right = edge(2);
  const Expr bins = node.positions(floor_div(length, 2) + 1, 1).cast(DataType::float64);
  const Expr rising = (bins - left) / (centre - left);
  const Expr falling = (right - bins) / (right - centre);
  const Expr slopes = less(bins, centre).choose(rising, falling).apply("Max", {bins.number(0)});
  return {equal(bins, centre)
              .choose(bins.number(1), slopes)
              .cast(node.take_type("output_datatype", DataType::float32))};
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

}  // namespace

Translations pattern_translations() {
  return {
      {"AffineGrid", 2, affine_grid},
      {"BlackmanWindow", 1, blackman_window},
      {"EyeLike", 1, eye_like},
      {"HammingWindow", 1, hamming_window},
      {"HannWindow", 1, hann_window},
      {"Hardmax", 1, hardmax},
      {"MelWeightMatrix", 5, mel_weight_matrix},
      {"OneHot", 3, one_hot},
      {"Trilu", 2, trilu},
  };
}

}  // namespace ingot::onnx
