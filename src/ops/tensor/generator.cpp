#include "ops/tensor/generator.h"

#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.h"

namespace ingot {
namespace {

std::optional<Dim> real_count(const InputInfos& inputs) {
  const auto start = inputs[0].known_scalar();
  const auto limit = inputs[1].known_scalar();
  const auto delta = inputs[2].known_scalar();
  if (!start || !limit || !delta) return std::nullopt;
  const double count = std::ceil((*limit - *start) / *delta);
  if (!(count < 0x1p62)) fail("the range from {} to {} has no finite length", *start, *limit);
  return static_cast<int64_t>(std::max(count, 0.0));
}

std::optional<Dim> integer_count(const InputInfos& inputs) {
  const auto start = inputs[0].known_integers();
  const auto limit = inputs[1].known_integers();
  const auto delta = inputs[2].known_integers();
  if (!start || !limit || !delta || !is_static(*delta)) return std::nullopt;
  const int64_t sign = delta->front().value() > 0 ? 1 : -1;
  const Dim step = delta->front() * sign;
  return max_of(floor_div((limit->front() - start->front()) * sign + step - 1, step), 0);
}

}  // namespace

void RangeOperator::infer(Inference& inference) const {
  for (size_t i = 0; i < 3; ++i) {
    inference.require_same_type(0, i);
    if (inference.list_length(i) != 1) fail("input {} must be a scalar", i);
  }
  if (inference.inputs[2].known_scalar() == 0.0) fail("delta is 0");
  const auto count = is_floating(inference.inputs[0].type) ? real_count(inference.inputs)
                                                           : integer_count(inference.inputs);
  for (size_t i = 0; !count && i < 3; ++i) inference.content(i);
  inference.add_output(inference.inputs[0].type,
                       count ? Shape{*count} : inference.unknown_shape(1));
}

void RangeOperator::reference(InputTensors inputs, OutputTensors outputs) const {
  Tensor& y = outputs[0];
  for (int64_t i = 0; i < y.element_count(); ++i) {
    if (is_floating(y.type())) {
      set_real(y, i, real_at(inputs[0], 0) + static_cast<double>(i) * real_at(inputs[2], 0));
    } else {
      set_integer(y, i, integer_at(inputs[0], 0) + i * integer_at(inputs[2], 0));
    }
  }
}

void NonZero::infer(Inference& inference) const {
  const Tensor* x = inference.content(0);
  int64_t count = 0;
  for (int64_t i = 0; x != nullptr && i < x->element_count(); ++i) {
    if (real_at(*x, i) != 0) ++count;
  }
  inference.add_output(DataType::int64, {inference.inputs[0].rank(),
                                         x != nullptr ? count : inference.unknown_shape(1)[0]});
}

void NonZero::reference(InputTensors inputs, OutputTensors outputs) const {
  const int64_t count = outputs[0].shape()[1];
  int64_t found = 0;
  for (Position at(inputs[0].shape()); at.is_valid() && found < count; at.advance()) {
    if (real_at(inputs[0], at.flat()) == 0) continue;
    for (int64_t axis = 0; axis < outputs[0].shape()[0]; ++axis) {
      set_integer(outputs[0], axis * count + found, at[axis]);
    }
    ++found;
  }
}

Measure::Measure(AttributeReader& attributes, bool counts_elements)
    : counts_elements_(counts_elements) {
  if (counts_elements) return;
  start_ = attributes.take_int("start", 0);
  end_ = attributes.take<int64_t>("end");
}

Shape Measure::measure(const Shape& shape) const {
  if (counts_elements_) return {product(shape)};
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return axes_of(shape, place(start_), std::max(place(start_), place(end_.value_or(rank))));
}

void Measure::infer(Inference& inference) const {
  const Shape sizes = measure(inference.inputs[0].shape);
  const Shape shape = counts_elements_ ? Shape{} : Shape{std::ssize(sizes)};
  inference.add_output(DataType::int64, shape).sizes = sizes;
}

void Measure::reference(InputTensors inputs, OutputTensors outputs) const {
  convert_elements(integer_tensor(evaluate(measure(to_shape(inputs[0].shape())))), outputs[0]);
}

Sizes::Sizes(AttributeReader& attributes)
    : code_(attributes.take_required<Ints>("code")),
      shape_(attributes.take_required<Ints>("shape")),
      type_(type_attribute(attributes.take_required<int64_t>("type"))) {}

void Sizes::resolve(const Shape& symbols) {
  std::span<const int64_t> code = code_;
  while (!code.empty()) content_.push_back(Dim::decode(code, symbols));
}

void Sizes::infer(Inference& inference) const {
  const bool is_valid_shape = std::ranges::all_of(shape_, [](int64_t size) { return size > 0; });
  if (!is_valid_shape || product(shape_) != std::ssize(content_) || is_floating(type_)) {
    fail("{} formulas do not make a {} tensor of shape {}", content_.size(), type_, shape_);
  }
  inference.add_output(type_, to_shape(shape_)).sizes = content_;
}

void Sizes::reference(InputTensors /*inputs*/, OutputTensors /*outputs*/) const {
  fail("its content comes from the symbols' values, not from a kernel");
}

namespace {

const Registered<OperatorEntry> generator_operators{
    operator_entry<NonZero>("NonZero", 1, 1),
    operator_entry<RangeOperator>("Range", 3, 3),
    operator_entry<Measure>("Shape", 1, 1, false),
    operator_entry<Measure>("Size", 1, 1, true),
    operator_entry<Sizes>("ingot.Sizes", 0, any_number),
};

}  // namespace
}  // namespace ingot
