#include "ops/tensor/view.h"

#include <algorithm>

namespace ingot {
namespace {

class Expand final : public ViewOperator {
 public:
  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const auto target = inference.integers(1);
    if (!target) {
      const int64_t rank = std::max(x.rank(), inference.list_length(1));
      inference.add_output(x.type, inference.unknown_shape(rank));
      return;
    }
    for (const Dim& size : *target) {
      inference.require_at_least(size, 0, "the shape {} has a negative size", {*target});
    }
    inference.add_output(x.type, inference.broadcast(x.shape, *target));
  }

  std::vector<Strided> views(const InputInfos& /*inputs*/, const Strided& source,
                             const std::vector<Shape>& shapes) const override {
    return {source.broadcast_to(shapes[0])};
  }
};

class Slice final : public ViewOperator {
 public:
  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    for (size_t i = starts_input; i <= steps_input; ++i) {
      if (inference.inputs.has(i)) inference.require_index_type(i);
    }
    if (const auto window = locate(inference.inputs, Strided{x.shape, Shape(x.rank()), 0})) {
      inference.add_output(x.type, window->shape);
      return;
    }
    for (size_t i = starts_input; i <= steps_input; ++i) {
      if (inference.inputs.has(i)) inference.content(i);
    }
    Shape shape = x.shape;
    const auto axes = static_list(inference.inputs, axes_input,
                                  first_integers(inference.list_length(starts_input)));
    const std::vector<bool> is_sliced =
        axis_flags(axes.value_or(first_integers(shape.size())), x.rank());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (is_sliced[axis]) shape[axis] = inference.unknown_shape(1)[0];
    }
    inference.add_output(x.type, shape);
  }

  std::vector<Strided> views(const InputInfos& inputs, const Strided& source,
                             const std::vector<Shape>& /*shapes*/) const override {
    if (const auto window = locate(inputs, source)) return {*window};
    return {};
  }

 private:
  static constexpr size_t starts_input = 1;
  static constexpr size_t ends_input = 2;
  static constexpr size_t axes_input = 3;
  static constexpr size_t steps_input = 4;
  // No tensor is this long, so anything beyond it means "to the end".
  static constexpr int64_t far = int64_t{1} << 48;

  static std::optional<Ints> static_list(const InputInfos& inputs, size_t index, Ints fallback) {
    if (!inputs.has(index)) return fallback;
    const auto& constant = inputs[index].constant;
    return constant ? std::optional(integers_of(*constant)) : std::nullopt;
  }

  /// Counts a negative index from the end.
  static Dim position(const Dim& index, const Dim& size) {
    if (index.is_static() && index.value() >= far) return size;
    if (index.is_static() && index.value() <= -far) return -1;
    if (index + size == 0) return 0;
    const Dim is_negative = index.is_never_negative() ? 0 : min_of(max_of(index * -1, 0), 1);
    return index + is_negative * size;
  }

  static Strided slice_axis(const Strided& source, size_t axis, const Dim& start, const Dim& end,
                            int64_t step) {
    if (step == 0) fail("a step is 0");
    step = std::clamp(step, -far, far);
    const Dim& size = source.shape[axis];
    // Clamps that matter only to an empty result are left out. Each would repeat the size's
    // formula, which would then double in length with every Slice of a chain.
    Dim first = max_of(position(start, size), 0);
    if (step < 0) first = min_of(first, size - 1);
    const Dim stop = position(end, size);
    const Dim span = step > 0 ? min_of(stop, size) - first : first - max_of(stop, -1);
    const Dim length = span == size ? span : max_of(span, 0);
    const Dim count = floor_div(length + (std::abs(step) - 1), std::abs(step));
    if (count == 0) first = 0;
    return source.sliced(axis, first, count, std::abs(step) == far ? 1 : step);
  }

  static std::optional<Strided> locate(const InputInfos& inputs, Strided window) {
    const auto starts = inputs[starts_input].known_integers();
    const auto ends = inputs[ends_input].known_integers();
    if (!starts || !ends) return std::nullopt;
    const size_t count = starts->size();
    const auto axes = static_list(inputs, axes_input, first_integers(count));
    const auto steps = static_list(inputs, steps_input, Ints(count, 1));
    if (!axes || !steps) return std::nullopt;
    if (ends->size() != count || axes->size() != count || steps->size() != count) {
      fail("starts, ends, axes and steps must be equally long");
    }
    const int64_t rank = std::ssize(window.shape);
    axis_flags(*axes, rank);
    for (size_t i = 0; i < count; ++i) {
      const size_t axis = checked_axis((*axes)[i], rank);
      window = slice_axis(window, axis, (*starts)[i], (*ends)[i], (*steps)[i]);
    }
    return window;
  }
};

class Split final : public ViewOperator {
 public:
  explicit Split(AttributeReader& attributes)
      : axis_(attributes.take_int("axis", 0)),
        part_count_(attributes.take<int64_t>("num_outputs")) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const size_t axis = checked_axis(axis_, x.rank());
    for (const Dim& length : part_lengths(inference, x.shape[axis])) {
      Shape shape = x.shape;
      shape[axis] = length;
      inference.add_output(x.type, shape);
    }
  }

  std::vector<Strided> views(const InputInfos& inputs, const Strided& source,
                             const std::vector<Shape>& shapes) const override {
    const size_t axis = checked_axis(axis_, inputs[0].rank());
    std::vector<Strided> parts;
    Dim start = 0;
    for (const Shape& shape : shapes) {
      parts.push_back(source.sliced(axis, start, shape[axis]));
      start = start + shape[axis];
    }
    return parts;
  }

 private:
  Shape part_lengths(Inference& inference, const Dim& size) const {
    const auto count = static_cast<int64_t>(inference.output_count);
    if (count == 0 || part_count_.value_or(count) != count) {
      fail("num_outputs is {}, but the node has {} outputs", part_count_.value_or(0), count);
    }
    Shape lengths;
    if (inference.inputs.has(1)) {
      const auto given = inference.integers(1);
      if (!given) return inference.unknown_shape(inference.list_length(1));
      lengths = *given;
    } else {
      lengths.assign(count, floor_div(size + (count - 1), count));
      lengths.back() = size - lengths.front() * (count - 1);
    }
    const std::vector<Shape> shown{inference.inputs[0].shape, lengths};
    Dim total = 0;
    for (const Dim& length : lengths) {
      inference.require_at_least(length, 0, "{} cannot be split into lengths {}", shown);
      total = total + length;
    }
    inference.require_equal(total, size, "{} cannot be split into lengths {}", shown);
    return lengths;
  }

  int64_t axis_;
  std::optional<int64_t> part_count_;
};

}  // namespace

void ViewOperator::reference(InputTensors inputs, OutputTensors outputs) const {
  std::vector<Shape> shapes;
  for (const Tensor& output : outputs) shapes.push_back(to_shape(output.shape()));
  const std::vector<Strided> found =
      views(InputInfos(inputs), Strided::dense(to_shape(inputs[0].shape())), shapes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    copy_strided(inputs[0], found.at(i).offset.value(), evaluate(found[i].strides), outputs[i]);
  }
}

Ints Transpose::permutation(int64_t rank) const {
  const Ints axes = first_integers(rank);
  if (!perm_) return {axes.rbegin(), axes.rend()};
  if (!std::ranges::is_permutation(*perm_, axes)) {
    fail("perm {} is not a permutation of {} axes", *perm_, rank);
  }
  return *perm_;
}

void Transpose::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  Shape shape;
  for (const int64_t axis : permutation(x.rank())) shape.push_back(x.shape[axis]);
  inference.add_output(x.type, shape);
}

std::vector<Strided> Transpose::views(const InputInfos& inputs, const Strided& source,
                                      const std::vector<Shape>& /*shapes*/) const {
  return {source.transposed(permutation(inputs[0].rank()))};
}

namespace {

const Registered<OperatorEntry> view_operators{
    operator_entry<Expand>("Expand", 2, 2),
    operator_entry<Slice>("Slice", 3, 5),
    operator_entry<Split>("Split", 1, 2),
    operator_entry<Transpose>("Transpose", 1, 1),
};

}  // namespace
}  // namespace ingot
