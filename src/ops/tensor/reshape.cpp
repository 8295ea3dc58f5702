#include <algorithm>

#include "ops/tensor/view.h"

namespace ingot {
namespace {

class Identity final : public Reshaping {
 public:
  void infer(Inference& inference) const override {
    inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
  }
};

class Reshape final : public Reshaping {
 public:
  explicit Reshape(AttributeReader& attributes)
      : allows_zero_(attributes.take_flag("allowzero", false)) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const int64_t rank = inference.list_length(1);
    const auto target = inference.integers(1);
    inference.add_output(
        x.type, target ? resolve(inference, x.shape, *target) : inference.unknown_shape(rank));
  }

 private:
  Shape resolve(Inference& inference, const Shape& source, const Shape& target) const {
    const std::string message = "cannot reshape {} to {}";
    Shape shape = target;
    std::optional<size_t> free_axis;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == -1 && !free_axis) {
        free_axis = axis;
        shape[axis] = 1;
      } else if (shape[axis] == 0 && !allows_zero_) {
        if (axis >= source.size()) fail("cannot reshape {} to {}", source, target);
        shape[axis] = source[axis];
      } else {
        inference.require_at_least(shape[axis], 0, message, {source, target});
      }
    }
    if (free_axis) shape[*free_axis] = floor_div(product(source), product(shape));
    inference.require_equal(product(source), product(shape), message, {source, target});
    return shape;
  }

  bool allows_zero_;
};

class Flatten final : public Reshaping {
 public:
  explicit Flatten(AttributeReader& attributes) : axis_(attributes.take_int("axis", 1)) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const size_t axis = axis_ == x.rank() ? axis_ : checked_axis(axis_, x.rank());
    inference.add_output(
        x.type, {product(axes_of(x.shape, 0, axis)), product(axes_of(x.shape, axis, x.rank()))});
  }

 private:
  int64_t axis_;
};

class Squeeze final : public Reshaping {
 public:
  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    std::vector<bool> is_dropped;
    if (!inference.inputs.has(1)) {
      // An engine's ranks are fixed, so dynamic axes stay, and a run checks that they should.
      for (const Dim& size : x.shape) {
        is_dropped.push_back(size == 1);
        if (size.is_static()) continue;
        inference.require_at_least(max_of(size - 1, Dim(1) - size), 1,
                                   "without axes, the rank of the result would change, as a "
                                   "dynamic size of {} is 1. Fix it with the shapes option",
                                   {x.shape});
      }
    } else if (const Tensor* axes = inference.content(1)) {
      is_dropped = axis_flags(integers_of(*axes), x.rank());
    } else {
      const int64_t rank = x.rank() - inference.list_length(1);
      if (rank < 0) fail("there are more axes to remove than {} has", x.shape);
      inference.add_output(x.type, inference.unknown_shape(rank));
      return;
    }
    Shape shape;
    for (size_t axis = 0; axis < x.shape.size(); ++axis) {
      if (is_dropped[axis]) {
        inference.require_equal(x.shape[axis], 1, text("axis {} of {{}} is not of size 1", axis),
                                {x.shape});
      } else {
        shape.push_back(x.shape[axis]);
      }
    }
    inference.add_output(x.type, shape);
  }
};

class Unsqueeze final : public Reshaping {
 public:
  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const int64_t rank = x.rank() + inference.list_length(1);
    const Tensor* axes = inference.content(1);
    if (axes == nullptr) {
      inference.add_output(x.type, inference.unknown_shape(rank));
      return;
    }
    Shape shape;
    auto next = x.shape.begin();
    for (const bool is_new : axis_flags(integers_of(*axes), rank)) {
      shape.push_back(is_new ? 1 : *next++);
    }
    inference.add_output(x.type, shape);
  }
};

}  // namespace

std::vector<Strided> Reshaping::views(const InputInfos& /*inputs*/, const Strided& source,
                                      const std::vector<Shape>& shapes) const {
  if (const auto view = source.reshaped(shapes[0])) return {*view};
  // An empty tensor has no elements that would have to move.
  if (product(source.shape) == 0) return {Strided::dense(shapes[0])};
  return {};
}

namespace {

const Registered<OperatorEntry> reshape_operators{
    operator_entry<Flatten>("Flatten", 1, 1),     operator_entry<Identity>("Identity", 1, 1),
    operator_entry<Reshape>("Reshape", 2, 2),     operator_entry<Squeeze>("Squeeze", 1, 2),
    operator_entry<Unsqueeze>("Unsqueeze", 2, 2),
};

}  // namespace
}  // namespace ingot
