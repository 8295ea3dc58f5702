#include "ops/tensor/concat.h"

#include <algorithm>
#include <cstring>

namespace ingot {
namespace {

constexpr size_t pads_input = 1;
constexpr size_t pad_axes_input = 3;

/// Where position `index` of a padded axis reads, or -1 for the fill value.
int64_t pad_source(Pad::Mode mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (mode == Pad::Mode::constant) return -1;
  if (size <= 0) fail("an empty axis can only be padded with a constant");
  if (mode == Pad::Mode::edge || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
  if (mode == Pad::Mode::wrap) return (index % size + size) % size;
  const int64_t period = 2 * (size - 1);
  const int64_t phase = std::abs(index) % period;
  return phase < size ? phase : period - phase;
}

/// By halves, since adding to a formula copies it.
Dim sum_of(std::span<const Dim> sizes) {
  const size_t half = sizes.size() / 2;
  return half == 0 ? sizes.front() : sum_of(sizes.first(half)) + sum_of(sizes.subspan(half));
}

}  // namespace

void Concat::infer(Inference& inference) const {
  const ValueInfo& first = inference.inputs[0];
  const size_t along = axis(first.rank());
  Shape shape = first.shape;
  const std::string message = text("{{}} and {{}} cannot be joined along axis {}", along);
  Shape lengths{shape[along]};
  for (size_t i = 1; i < inference.inputs.size(); ++i) {
    const Shape& next = inference.inputs[i].shape;
    inference.require_same_type(0, i);
    if (next.size() != shape.size()) fail("{} and {} differ in rank", first.shape, next);
    const std::vector<Shape> shown{first.shape, next};
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other == along || first.shape[other] == next[other]) continue;
      // As in ONNX Runtime, a part without a length need not fit.
      const Dim counts = min_of(next[along], 1);
      inference.require_equal(first.shape[other] * counts, next[other] * counts, message, shown);
      if (!next[other].is_static() || shape[other].is_static()) continue;
      shape[other] = next[other];
      if (counts != 1) inference.require_equal(first.shape[other], next[other], message, shown);
    }
    lengths.push_back(next[along]);
  }
  shape[along] = sum_of(lengths);
  inference.add_output(first.type, shape);
}

void Concat::reference(InputTensors inputs, OutputTensors outputs) const {
  const size_t along = axis(std::ssize(outputs[0].shape()));
  const Lanes lanes(outputs[0].shape(), along);
  char* next = outputs[0].data<char>();
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (const Tensor& input : inputs) {
      const size_t bytes = input.shape()[along] * lanes.inner * element_bytes(input.type());
      next = std::copy_n(input.data<char>() + outer * bytes, bytes, next);
    }
  }
}

Pad::Pad(AttributeReader& attributes)
    : mode(static_cast<Mode>(
          attributes.take_choice("mode", {"constant", "reflect", "edge", "wrap"}))) {}

std::optional<Pad::Amounts> Pad::amounts(const InputInfos& inputs) {
  const int64_t rank = inputs[0].rank();
  const auto pads = inputs[pads_input].known_integers();
  Ints axes = first_integers(rank);
  if (inputs.has(pad_axes_input)) {
    const auto& given = inputs[pad_axes_input].constant;
    if (!given) return std::nullopt;
    axes = integers_of(*given);
  }
  if (!pads) return std::nullopt;
  if (pads->size() != 2 * axes.size()) fail("pads {} must have two entries for each axis", *pads);
  Amounts result{Shape(rank), Shape(rank)};
  for (size_t i = 0; i < axes.size(); ++i) {
    result.before[checked_axis(axes[i], rank)] = (*pads)[i];
    result.after[checked_axis(axes[i], rank)] = (*pads)[axes.size() + i];
  }
  return result;
}

void Pad::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  inference.require_index_type(pads_input);
  if (inference.inputs.has(fill_input)) {
    inference.require_same_type(0, fill_input);
    if (inference.list_length(fill_input) != 1) fail("constant_value must be a scalar");
  }
  const auto known = amounts(inference.inputs);
  if (!known) {
    inference.content(pads_input);
    if (inference.inputs.has(pad_axes_input)) inference.content(pad_axes_input);
    inference.add_output(x.type, inference.unknown_shape(x.rank()));
    return;
  }
  Shape shape = x.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = shape[axis] + known->before[axis] + known->after[axis];
    inference.require_at_least(shape[axis], 0, "the pads crop more than {} has", {x.shape});
  }
  inference.add_output(x.type, shape);
}

void Pad::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const Amounts known = amounts(InputInfos(inputs)).value();
  const Ints strides = dense_strides(x.shape());
  const bool has_fill = inputs.size() > fill_input && is_present(inputs[fill_input]);
  const Tensor fill = has_fill ? inputs[fill_input] : scalar_tensor(x.type(), 0);
  const size_t bytes = element_bytes(x.type());
  for (Position at(outputs[0].shape()); at.is_valid(); at.advance()) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size() && offset >= 0; ++axis) {
      // Cropping comes first, so what is cut off is never mirrored or repeated.
      const int64_t before = known.before[axis].value();
      const int64_t cut = std::max<int64_t>(-before, 0);
      const int64_t kept = x.shape()[axis] - cut + std::min<int64_t>(known.after[axis].value(), 0);
      const int64_t index = pad_source(mode, at[axis] - before - cut, kept);
      offset = index < 0 ? -1 : offset + (index + cut) * strides[axis];
    }
    const char* source = offset < 0 ? fill.data<char>() : x.data<char>() + offset * bytes;
    std::memcpy(outputs[0].data<char>() + at.flat() * bytes, source, bytes);
  }
}

namespace {

const Registered<OperatorEntry> join_operators{
    operator_entry<Concat>("Concat", 1, any_number),
    operator_entry<Pad>("Pad", 2, 4),

};

}  // namespace
}  // namespace ingot
