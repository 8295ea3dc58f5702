// Operators that rearrange or repeat elements, spelt with views, joins and gathers.
#include <algorithm>

#include "import/ops/translate.h"
#include "ops/math/elementwise.h"
#include "ops/tensor/concat.h"

namespace ingot::onnx {
namespace {

Values constant_of_shape(SourceNode& node) {
  const Tensor value =
      node.attributes.take<Tensor>("value").value_or(scalar_tensor(DataType::float32, 0));
  if (value.element_count() != 1) fail("attribute \"value\" must have one element");
  return {node.constant(value.reshaped({})).apply("Expand", {node.input(0)})};
}

/// TorchScript's exporter writes the target as Where(sizes == -1, 1, sizes). A formula such as n -
/// 1 cannot be shown to differ from -1, which would leave the result's whole shape to the run.
Values expand(SourceNode& node) {
  const Expr target = node.input(1);
  const Node* where = target->producer;
  if (target->known_integers() || !applies(where, ScalarOp::where)) return node.unchanged();
  const auto holds_only = [](const Value* list, int64_t number) {
    const auto entries = list->known_integers();
    return entries && std::ranges::count(*entries, Dim(number)) == std::ssize(*entries);
  };
  const Node* test = where->inputs[0]->producer;
  const Value* given = where->inputs[2];
  auto sizes = given->known_integers();
  if (sizes && given->shape == target->shape && given->rank() == 1 &&
      applies(test, ScalarOp::equal) && holds_only(test->inputs[1], -1) &&
      test->inputs[0]->known_integers() == sizes && holds_only(where->inputs[1], 1)) {
    std::ranges::replace(*sizes, Dim(-1), Dim(1));
    node.inputs[1] = node.build.integers(*sizes);
  }
  return node.unchanged();
}

Values tile(SourceNode& node) {
  const Expr x = node.input(0);
  const Shape repeats = node.sizes_in(node.input(1), "repeats");
  if (std::ssize(repeats) != x->rank()) fail("repeats must have one entry for each axis");
  Shape single;
  Shape copies;
  Shape result;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    single.insert(single.end(), {1, x->shape[axis]});
    copies.insert(copies.end(), {repeats[axis], x->shape[axis]});
    result.push_back(repeats[axis] * x->shape[axis]);
  }
  return {x.reshaped(single).expanded(copies).reshaped(result)};
}

struct Blocks {
  explicit Blocks(SourceNode& node)
      : size(node.attributes.take_required<int64_t>("blocksize")),
        is_depth_last(node.attributes.take_choice("mode", {"DCR", "CRD"}) == 0) {}

  int64_t size;
  /// Whether the channels of one place in a block are neighbours.
  bool is_depth_last;
};

Values depth_to_space(SourceNode& node) {
  const Expr x = node.input(0).with_rank(4, "the input");
  const auto [size, is_depth_last] = Blocks(node);
  const Dim depth =
      node.divided(node.divided(x.size(1), size, "the channels"), size, "the channels");
  const Expr blocks = is_depth_last
                          ? x.reshaped({x.size(0), size, size, depth, x.size(2), x.size(3)})
                                .transposed({0, 3, 4, 1, 5, 2})
                          : x.reshaped({x.size(0), depth, size, size, x.size(2), x.size(3)})
                                .transposed({0, 1, 4, 2, 5, 3});
  return {blocks.reshaped({x.size(0), depth, x.size(2) * size, x.size(3) * size})};
}

Values space_to_depth(SourceNode& node) {
  const Expr x = node.input(0).with_rank(4, "the input");
  const auto [size, is_depth_last] = Blocks(node);
  const Dim height = node.divided(x.size(2), size, "the height");
  const Dim width = node.divided(x.size(3), size, "the width");
  return {x.reshaped({x.size(0), x.size(1), height, size, width, size})
              .transposed(is_depth_last ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4})
              .reshaped({x.size(0), x.size(1) * size * size, height, width})};
}

/// Takes `before` and `after` elements off the ends of an axis.
Expr cropped(SourceNode& node, Expr x, int64_t axis, const Dim& before, const Dim& after) {
  if (before == 0 && after == 0) return x;
  Shape shape = x->shape;
  shape[axis] = shape[axis] - before - after;
  node.require_at_least(shape[axis], 0, "the pads crop more than {} has", {x->shape});
  return x.sliced(axis, before, before + shape[axis]).reshaped(shape);
}

Expr constant_border(SourceNode& node, Expr x, int64_t axis, const Dim& count) {
  Shape shape = x->shape;
  shape[axis] = count;
  const Expr fill = node.optional_input(Pad::fill_input);
  return (fill ? fill.reshaped({}) : x.number(0)).expanded(shape);
}

/// Borders that repeat elements are one gather, which keeps the layout and fuses with the next.
Expr with_repeated_borders(SourceNode& node, Expr x, int64_t axis, Pad::Mode mode,
                           const Dim& before, const Dim& after) {
  const Dim size = x.size(axis);
  node.require_at_least(size, min_of(before + after, 1),
                        "an empty axis of {} can only be padded with a constant", {x->shape});
  Expr places = node.positions(before + size + after) - node.integer(before);
  if (mode == Pad::Mode::edge) {
    places = places.apply("Max", {node.integer(0)}).apply("Min", {node.integer(size - 1)});
  } else if (mode == Pad::Mode::wrap) {
    places = places.apply("Mod", {node.integer(size)});
  } else {
    const Expr period = node.integer(max_of(size * 2 - 2, 1));
    const Expr phase = places.apply("Mod", {period});
    places = phase.apply("Min", {period - phase});
  }
  return x.gathered(places, axis);
}

/// The amounts that Pad adds and, separately, those that it removes: before each axis, then after.
std::pair<Shape, Shape> added_and_removed(SourceNode& node, Expr pads) {
  std::pair<Shape, Shape> amounts;
  if (const auto known = pads->known_integers()) {
    for (const Dim& amount : *known) {
      amounts.first.push_back(max_of(amount, 0));
      amounts.second.push_back(max_of(amount * -1, 0));
    }
    return amounts;
  }
  const Expr both = pads.joined(0, {pads.apply("Neg")}).apply("Max", {pads.number(0)});
  const Shape sizes = node.sizes_in(both, "pads");
  return {axes_of(sizes, 0, sizes.size() / 2), axes_of(sizes, sizes.size() / 2, sizes.size())};
}

/// Only a constant border of known width remains a Pad, which a convolution may then absorb.
Values pad(SourceNode& node) {
  if (node.opset < 11) {
    node.list_to_input("pads", 1);
    node.inputs.push_back(node.input(0).number(node.attributes.take_float("value", 0)));
  }
  Expr x = node.input(0);
  const Expr fill = node.optional_input(Pad::fill_input);
  const Expr given_axes = node.optional_input(3);
  if (given_axes && !given_axes->constant) return node.unchanged();
  const Ints axes = given_axes ? integers_of(*given_axes->constant) : first_integers(x->rank());
  axis_flags(axes, x->rank());
  const Pad::Mode mode = Pad(node.attributes).mode;
  auto [added, removed] =
      added_and_removed(node, node.input(1).with_shape({2 * std::ssize(axes)}, "pads"));
  const bool remains = mode == Pad::Mode::constant && (!fill || fill->constant);
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int64_t>(checked_axis(axes[i], x->rank()));
    for (const auto& [cut, opposite] : {std::pair(i, axes.size() + i), {axes.size() + i, i}}) {
      // A crop that passes the far end goes on into the border there.
      if (mode != Pad::Mode::constant || added[opposite] == 0) continue;
      const Dim excess = min_of(max_of(removed[cut] - x.size(axis), 0), added[opposite]);
      removed[cut] = removed[cut] - excess;
      added[opposite] = added[opposite] - excess;
    }
    x = cropped(node, x, axis, removed[i], removed[axes.size() + i]);
    if (remains) continue;
    const Dim& before = added[i];
    const Dim& after = added[axes.size() + i];
    if (before == 0 && after == 0) continue;
    if (mode != Pad::Mode::constant) {
      x = with_repeated_borders(node, x, axis, mode, before, after);
      continue;
    }
    Values parts;
    if (before != 0) parts.push_back(constant_border(node, x, axis, before));
    parts.push_back(x);
    if (after != 0) parts.push_back(constant_border(node, x, axis, after));
    x = node.spell("Concat", parts, {{"axis", axis}});
  }
  if (!remains || axes.empty()) return {x};
  return {x.apply("Pad", {node.build.integers(added), fill, given_axes})};
}

Values center_crop_pad(SourceNode& node) {
  Expr x = node.input(0);
  const Ints axes = node.attributes.take<Ints>("axes").value_or(first_integers(x->rank()));
  axis_flags(axes, x->rank());
  const Shape wanted =
      node.sizes_in(node.input(1).with_shape({std::ssize(axes)}, "shape"), "shape");
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int64_t>(checked_axis(axes[i], x->rank()));
    const Dim excess = max_of(x.size(axis) - wanted[i], 0);
    const Dim lack = max_of(wanted[i] - x.size(axis), 0);
    Shape shape = x->shape;
    shape[axis] = wanted[i];
    x = cropped(node, x, axis, floor_div(excess, 2), excess - floor_div(excess, 2))
            .padded(axis, floor_div(lack, 2), floor_div(lack + 1, 2))
            .reshaped(shape);
  }
  return {x};
}

Values reverse_sequence(SourceNode& node) {
  const Expr x = node.input(0);
  const int64_t batch_axis = node.attributes.take_flag("batch_axis", true) ? 1 : 0;
  const int64_t time_axis = node.attributes.take_flag("time_axis", false) ? 1 : 0;
  if (batch_axis == time_axis) fail("batch_axis and time_axis are the same");
  const Expr lengths = node.input(1)
                           .with_shape({x.size(batch_axis)}, "sequence_lens")
                           .unsqueezed(axes_between(1, x->rank() - batch_axis));
  const Expr times = node.positions(x.size(time_axis), x->rank() - 1 - time_axis);
  const Expr sources = less(times, lengths).choose(lengths - 1 - times, times);
  return {x.apply("GatherElements", {sources.expanded(x->shape)}, {{"axis", time_axis}})};
}

Values compress(SourceNode& node) {
  Expr x = node.input(0);
  const auto axis = node.attributes.take<int64_t>("axis");
  if (!axis) x = x.reshaped({product(x->shape)});
  const Expr chosen = node.input(1).with_rank(1, "the condition").apply("NonZero");
  return {x.gathered(chosen.reshaped({chosen.size(1)}), axis.value_or(0))};
}

const Registered<Translation> movement_translations{
    {"CenterCropPad", 2, center_crop_pad},
    {"Compress", 2, compress},
    {"ConstantOfShape", 1, constant_of_shape},
    {"DepthToSpace", 1, depth_to_space},
    {"Expand", 2, expand},
    {"Pad", 4, pad},
    {"ReverseSequence", 2, reverse_sequence},
    {"SpaceToDepth", 1, space_to_depth},
    {"Tile", 2, tile},
};

}  // namespace
}  // namespace ingot::onnx
