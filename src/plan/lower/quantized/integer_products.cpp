// Spells MatMulInteger and ConvInteger with products of plain 8-bit values, and int32 arithmetic.
#include <numeric>

#include "ops/quant/quantization.h"
#include "plan/lower/quantized/quantized.h"
#include "rewrite/unfold.h"

namespace ingot {
namespace {

/// A stack of matrices, and a zero point that broadcasts to it, if it has one.
struct Factor {
  Expr values;
  Expr zero_point;
};

Expr zero_point_of(NodeBuilder& build, Value* input) {
  if (input == nullptr || (input->constant && PerChannel::of(*input->constant) == 0)) return {};
  const Expr zero_point = Expr(build, input).cast(DataType::int32);
  return product(input->shape) == 1 ? zero_point.reshaped({}) : zero_point;
}

Expr plain_product(Expr a, Expr b) { return a.apply("MatMulInteger", {b}); }

template <class Code>
void add_up_rows(const Tensor& matrices, Tensor& sums) {
  const int64_t length = matrices.shape().back();
  for (int64_t row = 0; row < sums.element_count(); ++row) {
    const Code* first = matrices.data<Code>() + row * length;
    sums.data<int32_t>()[row] =
        static_cast<int32_t>(std::accumulate(first, first + length, int64_t{0}));
  }
}

/// Keeps the last axis, at size 1.
Expr row_sums(NodeBuilder& build, Expr matrices) {
  if (matrices->constant) {
    Ints shape = matrices->constant->shape();
    shape.back() = 1;
    Tensor sums(DataType::int32, shape);
    const auto add_up =
        matrices->type == DataType::int8 ? add_up_rows<int8_t> : add_up_rows<uint8_t>;
    add_up(*matrices->constant, sums);
    return {build, build.constant(sums)};
  }
  const Dim length = matrices.size(-1);
  if (!length.is_static()) return plain_product(matrices, matrices.number(1).expanded({length, 1}));
  return plain_product(
      matrices, {build, build.constant(filled_tensor(matrices->type, {length.value(), 1}, 1))});
}

/// Constants are laid out anew, since tensor cores read bytes only along K.
Expr columns_as_rows(NodeBuilder& build, Expr matrices) {
  if (!matrices->constant) return matrices.with_last_axes_swapped();
  Ints order = first_integers(matrices->rank());
  std::iter_swap(order.end() - 2, order.end() - 1);
  return {build, build.constant(transposed(*matrices->constant, order))};
}

/// (A - p)(B - q) = AB - (sums of A's rows - Kp) q - p (sums of B's columns).
Expr centred_product(NodeBuilder& build, const Factor& a, const Factor& b) {
  const Expr columns = columns_as_rows(build, b.values);
  Expr of_a = b.zero_point ? row_sums(build, a.values) : Expr();
  if (a.zero_point && b.zero_point) {
    of_a = of_a - a.zero_point * Expr(build, build.sizes({a.values.size(-1)}, DataType::int32, {}));
  }
  const Expr of_b = a.zero_point ? row_sums(build, columns).with_last_axes_swapped() : Expr();
  Expr result = plain_product(a.values, columns.with_last_axes_swapped());
  if (b.zero_point) result = result - of_a * b.zero_point;
  return a.zero_point ? result - a.zero_point * of_b : result;
}

void spell_out_matmul(Graph& graph, Node& node) {
  NodeBuilder build(graph, &node, node.origin);
  // The formula does not hold for zero points that vary along K.
  const auto varies_along_k = [&](size_t side) {
    const Value* zero_point = node.input(2 + side);
    if (zero_point == nullptr || product(zero_point->shape) == 1) return false;
    if (zero_point->rank() == 1) return node.inputs[side]->rank() == 1;
    return zero_point->shape[zero_point->rank() - 1 - side] != 1;
  };
  if (varies_along_k(0) || varies_along_k(1)) return;
  Factor a{{build, node.inputs[0]}, zero_point_of(build, node.input(2))};
  Factor b{{build, node.inputs[1]}, zero_point_of(build, node.input(3))};
  if (a.values->rank() == 1) a.values = a.values.unsqueezed({0});
  if (b.values->rank() == 1) b.values = b.values.unsqueezed({1});
  if (a.zero_point && a.zero_point->rank() == 1) a.zero_point = a.zero_point.unsqueezed({1});
  replace_node(graph, node, centred_product(build, a, b).reshaped(node.output()->shape));
}

void spell_out_conv(Graph& graph, Node& node, const Conv& conv) {
  NodeBuilder build(graph, &node, node.origin);
  Expr x(build, node.inputs[0]);
  const Expr weights(build, node.inputs[1]);
  const Expr zero_point = zero_point_of(build, node.input(2));
  const std::vector<WindowAxis> axes = conv.axes(x->shape, weights->shape);
  x = zero_point
          ? (with_padding(x.cast(DataType::int32) - zero_point, axes) + zero_point).cast(x->type)
          : with_padding(x, axes);

  const int64_t rank = x->rank();
  const Shape& shape = node.output()->shape;
  const Dim k_size = product(axes_of(weights->shape, 1, rank));
  const Dim filters = floor_div(weights.size(0), conv.groups);
  const Expr windows =
      unfolded(build, x, axes)
          .transposed(joined(joined({0}, axes_between(rank, 2 * rank - 2)), axes_between(1, rank)))
          .reshaped({shape[0], product(axes_of(shape, 2, rank)), conv.groups, k_size})
          .transposed({0, 2, 3, 1});
  Factor rows{weights.reshaped({conv.groups, filters, k_size}),
              zero_point_of(build, node.input(3))};
  if (weights->constant) {
    rows.values = {build,
                   build.constant(weights->constant->reshaped(evaluate(rows.values->shape)))};
  }
  if (rows.zero_point && rows.zero_point->rank() > 0) {
    rows.zero_point = rows.zero_point.reshaped({conv.groups, filters, 1});
  }
  replace_node(graph, node, centred_product(build, rows, {windows, zero_point}).reshaped(shape));
}

}  // namespace

void spell_out_integer_products(Graph& graph) {
  for_each_node(graph, [&](Node& node) {
    if (const auto* integer = node.as<ConvInteger>()) {
      spell_out_conv(graph, node, integer->conv);
    } else if (node.as<MatMulInteger>()) {
      spell_out_matmul(graph, node);
    }
  });
}

}  // namespace ingot
