#include "rewrite/mask_formula.h"

#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.h"
#include "ops/tensor/view.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

using Kind = MaskFormula::Kind;
using Bounds = std::pair<double, double>;

constexpr Bounds unknown_bounds{-INFINITY, INFINITY};

double rounded(DataType type, double number) { return real_at(scalar_tensor(type, number), 0); }

/// An unknown factor is taken to be finite, so 0 times it is 0.
Bounds product_bounds(const MaskFormula& a, const MaskFormula& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  return std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
}

Bounds bounds_of(ScalarOp op, DataType type, const std::vector<MaskFormula>& operands) {
  const MaskFormula& a = operands.front();
  const MaskFormula& b = operands.back();
  switch (op) {
    case ScalarOp::where:
      return {std::min(operands[1].low, b.low), std::max(operands[1].high, b.high)};
    case ScalarOp::logical_and:
    case ScalarOp::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case ScalarOp::logical_or:
    case ScalarOp::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case ScalarOp::mul: return product_bounds(a, b);
    default: break;
  }
  if (type == DataType::boolean) {
    const bool is_never_zero = op == ScalarOp::cast && (a.low > 0 || a.high < 0);
    return {is_never_zero ? 1 : 0, 1};
  }
  switch (op) {
    case ScalarOp::cast: return {a.low, a.high};
    case ScalarOp::neg: return {-a.high, -a.low};
    case ScalarOp::add: return {a.low + b.low, a.high + b.high};
    case ScalarOp::sub: return {a.low - b.high, a.high - b.low};
    default: return unknown_bounds;
  }
}

/// The bounds once the numbers are stored in `type`, where integers might wrap around.
Bounds stored_bounds(DataType type, Bounds bounds) {
  const auto [low, high] = bounds;
  if (std::isnan(low) || std::isnan(high)) return unknown_bounds;
  if (is_floating(type)) return {rounded(type, low), rounded(type, high)};
  const auto fits = [&](double x) { return std::abs(x) < 0x1p31 && rounded(type, x) == x; };
  return fits(low) && fits(high) ? bounds : unknown_bounds;
}

/// `x` broadcasts to the view's input, and the result to the view. Neither is expanded needlessly.
Expr seen_through(Expr x, const Value* view) {
  const Node& node = *view->producer;
  const Shape& source = node.inputs[0]->shape;
  if (node.op_type == "Expand") return x;
  if (node.as<Reshaping>()) return reshaped_broadcast(x, source, view->shape);
  x = with_leading_axes(x, std::ssize(source));
  if (const auto* transpose = node.as<Transpose>()) {
    return x.transposed(transpose->permutation(x->rank()));
  }
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    Strided along{source, Shape(source.size()), 0};
    along.strides[axis] = 1;
    const Dim start = layout_of_view(view, along).value().offset;
    if (x.size(axis) == 1 || (start == 0 && view->shape[axis] == source[axis])) continue;
    Shape whole = x->shape;
    whole[axis] = source[axis];
    x = x.expanded(whole).sliced(axis, start, start + view->shape[axis]);
  }
  return x;
}

MaskFormula alternatives(Kind kind, MaskFormula a, MaskFormula b) {
  if (a == b) return a;
  MaskFormula result{kind, a.type, std::min(a.low, b.low), std::max(a.high, b.high)};
  result.operands.push_back(std::move(a));
  result.operands.push_back(std::move(b));
  return result;
}

}  // namespace

MaskFormula number_formula(DataType type, double number) {
  return {Kind::number, type, number, number};
}

MaskFormula applied_formula(Value* result, std::vector<MaskFormula> operands) {
  const ScalarFunction& function = result->producer->as<Elementwise>()->function;
  const auto is_number = [](const MaskFormula& operand) { return operand.kind == Kind::number; };
  if (function.op == ScalarOp::where && is_number(operands[0])) {
    return operands[operands[0].low != 0 ? 1 : 2];
  }
  if (std::ranges::all_of(operands, is_number)) {
    std::vector<Tensor> inputs;
    for (const MaskFormula& operand : operands) {
      inputs.push_back(scalar_tensor(operand.type, operand.low));
    }
    Tensor output(result->type, {});
    result->producer->op->reference(inputs, {&output, 1});
    if (const double number = real_at(output, 0);
        is_floating(result->type) || std::abs(number) < 0x1p53) {
      return number_formula(result->type, number);
    }
  }
  const auto [low, high] =
      stored_bounds(result->type, bounds_of(function.op, result->type, operands));
  if (low == high) return number_formula(result->type, low);
  return {Kind::apply, result->type, low, high, result, {}, {}, std::move(operands)};
}

MaskFormula choice_formula(const Dim& threshold, MaskFormula below, MaskFormula from) {
  if (below == from) return below;
  MaskFormula result = alternatives(Kind::choice, std::move(below), std::move(from));
  result.threshold = threshold;
  return result;
}

MaskFormula either_formula(MaskFormula a, MaskFormula b) {
  return alternatives(Kind::either, std::move(a), std::move(b));
}

MaskFormula MaskFormula::decided(const std::function<bool(const Dim&)>& is_reached) const {
  if (operands.empty()) return *this;
  if (kind == Kind::choice) return operands[is_reached(threshold) ? 1 : 0].decided(is_reached);
  std::vector<MaskFormula> parts;
  for (const MaskFormula& operand : operands) parts.push_back(operand.decided(is_reached));
  if (kind == Kind::either) return either_formula(parts[0], parts[1]);
  return applied_formula(value, std::move(parts));
}

bool MaskFormula::contains(Kind wanted) const {
  return kind == wanted || std::ranges::any_of(operands, [&](const MaskFormula& operand) {
           return operand.contains(wanted);
         });
}

void MaskFormula::collect_thresholds(Shape& list) const {
  if (kind == Kind::choice && std::ranges::count(list, threshold) == 0) list.push_back(threshold);
  for (const MaskFormula& operand : operands) operand.collect_thresholds(list);
}

double MaskFormula::usual_high() const {
  if (high < INFINITY) return high;
  const bool is_sum = kind == Kind::apply && applies(value->producer, ScalarOp::add);
  return is_sum ? operands[0].usual_high() + operands[1].usual_high() : 0;
}

Expr MaskFormula::build(NodeBuilder& builder) const {
  if (kind == Kind::number) return {builder, builder.scalar(type, low)};
  if (kind == Kind::apply) {
    Values inputs;
    for (const MaskFormula& operand : operands) inputs.push_back(operand.build(builder));
    return {builder, builder.add(value->producer->op_type, inputs, value->producer->attributes)};
  }
  Expr result(builder, value);
  for (size_t i = views.size(); i-- > 0;) result = seen_through(result, views[i]);
  return result;
}

}  // namespace ingot
