#include "rewrite/views.h"

#include <algorithm>
#include <ranges>

#include "ops/math/elementwise.h"
#include "ops/tensor/view.h"

namespace ingot {

Value* viewed_input(const Value* value) {
  const Node* node = value->producer;
  const bool is_view =
      node != nullptr && node->as<ViewOperator>() && node->size_deciding_inputs.empty();
  return is_view ? node->inputs[0] : nullptr;
}

std::optional<Strided> layout_of_view(const Value* view, const Strided& input) {
  const Node& node = *view->producer;
  std::vector<Shape> shapes;
  for (const Value* output : node.outputs) shapes.push_back(output->shape);
  const auto views = node.as<ViewOperator>()->views(InputInfos(node.inputs), input, shapes);
  if (views.empty()) return std::nullopt;
  return views[std::ranges::find(node.outputs, view) - node.outputs.begin()];
}

bool are_same_elements(Strided a, Strided b) {
  merge_axes({&a});
  merge_axes({&b});
  return a == b;
}

Value* widened_input(const Value* value) {
  if (!applies(value->producer, ScalarOp::cast)) return nullptr;
  Value* input = value->producer->inputs[0];
  return value->type == DataType::float32 && fits_in_float(input->type) ? input : nullptr;
}

Value* before_widening(Value* value) {
  while (Value* input = widened_input(value)) value = input;
  return value;
}

Value* before_reshapes(Value* value) {
  while (viewed_input(value) != nullptr && value->producer->as<Reshaping>()) {
    value = value->producer->inputs[0];
  }
  return value;
}

Value* before_swap_of_last_axes(const Value* value) {
  const Transpose* transpose =
      value->producer != nullptr ? value->producer->as<Transpose>() : nullptr;
  const int64_t rank = value->rank();
  if (transpose == nullptr || rank < 2) return nullptr;
  const bool swaps =
      transpose->permutation(rank) == joined(first_integers(rank - 2), {rank - 1, rank - 2});
  return swaps ? value->producer->inputs[0] : nullptr;
}

ViewOf ViewOf::of(Value* value) {
  // No pattern spans more, and it bounds the work on a long chain.
  constexpr size_t most_views = 16;
  std::vector<Value*> views;
  for (value = before_widening(value); viewed_input(value) != nullptr && views.size() < most_views;
       value = before_widening(viewed_input(value))) {
    views.push_back(value);
  }
  ViewOf window{value, Strided::dense(value->shape)};
  for (Value* view : std::views::reverse(views)) {
    Value* input = viewed_input(view);
    if (const auto layout = layout_of_view(view, window.layout)) {
      window.layout = *layout;
    } else {
      window = {view->producer->as<Reshaping>() ? input : view, Strided::dense(view->shape)};
    }
  }
  return window;
}

Expr with_leading_axes(Expr x, int64_t rank) {
  return x.unsqueezed(first_integers(std::max<int64_t>(rank - x->rank(), 0)));
}

Expr reshaped_broadcast(Expr x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  x = with_leading_axes(x, std::ssize(from));
  Shape expanded = x->shape;
  Shape reshaped(to.size(), 1);
  size_t first_from = 0;
  size_t first_to = 0;
  const auto finish_group = [&](size_t end_from, size_t end_to) {
    if (product(axes_of(x->shape, first_from, end_from)) != 1) {
      for (size_t i = first_from; i < end_from; ++i) expanded[i] = from[i];
      for (size_t i = first_to; i < end_to; ++i) reshaped[i] = to[i];
    }
    first_from = end_from;
    first_to = end_to;
  };
  for (size_t end_from = 1; end_from < from.size(); ++end_from) {
    for (size_t end_to = first_to; end_to <= to.size(); ++end_to) {
      if (product(axes_of(from, 0, end_from)) != product(axes_of(to, 0, end_to))) continue;
      finish_group(end_from, end_to);
      break;
    }
  }
  finish_group(from.size(), to.size());
  return x.expanded(expanded).reshaped(reshaped);
}

std::optional<size_t> axis_before_reshape(const Shape& from, const Shape& to, size_t axis) {
  const Dim inner = product(axes_of(to, axis + 1, to.size()));
  for (size_t i = from.size(); i-- > 0;) {
    if (from[i] != 1 && product(axes_of(from, i + 1, from.size())) == inner) return i;
  }
  return std::nullopt;
}

}  // namespace ingot
