// Operators that select or mark elements by comparing their positions.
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

const Registered<Translation> indicator_translations{
    {"EyeLike", 1, eye_like},
    {"Hardmax", 1, hardmax},
    {"OneHot", 3, one_hot},
    {"Trilu", 2, trilu},
};

}  // namespace
}  // namespace ingot::onnx
