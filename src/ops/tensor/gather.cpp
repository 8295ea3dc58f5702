#include "ops/tensor/gather.h"

#include <cstring>

namespace ingot {
namespace {

void copy_run(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index, int64_t count) {
  const size_t bytes = element_bytes(from.type());
  if (count == 0) return;
  std::memcpy(to.data<char>() + to_index * bytes, from.data<char>() + from_index * bytes,
              count * bytes);
}

std::optional<int64_t> lone_index(const ValueInfo& indices) {
  if (!indices.constant || indices.constant->element_count() != 1) return std::nullopt;
  return integer_at(*indices.constant, 0);
}

}  // namespace

int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    fail("index {} is out of range for an axis of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

void Gather::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const ValueInfo& indices = inference.inputs[1];
  inference.require_index_type(1);
  const size_t along = axis(x.rank());
  if (const auto index = lone_index(indices)) {
    inference.require_at_least(x.shape[along] - 1, *index < 0 ? ~*index : *index,
                               text("index {} is out of range for axis {} of {{}}", *index, along),
                               {x.shape});
  }
  Shape shape = axes_of(x.shape, 0, along);
  shape.insert(shape.end(), indices.shape.begin(), indices.shape.end());
  for (const Dim& size : axes_of(x.shape, along + 1, x.rank())) shape.push_back(size);
  inference.add_output(x.type, shape);
}

void Gather::reference(InputTensors inputs, OutputTensors outputs) const {
  const Lanes lanes(inputs[0].shape(), axis(std::ssize(inputs[0].shape())));
  const int64_t count = inputs[1].element_count();
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = checked_index(integer_at(inputs[1], i), lanes.length);
      copy_run(inputs[0], (outer * lanes.length + index) * lanes.inner, outputs[0],
               (outer * count + i) * lanes.inner, lanes.inner);
    }
  }
}

std::vector<Strided> Gather::views(const InputInfos& inputs, const Strided& source,
                                   const std::vector<Shape>& shapes) const {
  const auto index = lone_index(inputs[1]);
  if (!index) return {};
  const size_t along = axis(inputs[0].rank());
  const Dim start = *index < 0 ? source.shape[along] + *index : *index;
  if (const auto view = source.sliced(along, start, 1).reshaped(shapes[0])) return {*view};
  return {};
}

void GatherElements::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const ValueInfo& indices = inference.inputs[1];
  inference.require_index_type(1);
  if (x.rank() != indices.rank()) {
    fail("data {} and indices {} must be of one rank", x.shape, indices.shape);
  }
  const size_t along = axis(x.rank());
  for (size_t other = 0; other < x.shape.size(); ++other) {
    if (other == along) continue;
    inference.require_at_least(x.shape[other], indices.shape[other],
                               "data {} is smaller than indices {}", {x.shape, indices.shape});
  }
  inference.add_output(x.type, indices.shape);
}

void GatherElements::reference(InputTensors inputs, OutputTensors outputs) const {
  const Ints& shape = inputs[0].shape();
  const size_t along = axis(std::ssize(shape));
  const Ints strides = dense_strides(shape);
  for (Position at(outputs[0].shape()); at.is_valid(); at.advance()) {
    const int64_t index = checked_index(integer_at(inputs[1], at.flat()), shape[along]);
    copy_run(inputs[0], at.offset(strides) + (index - at[along]) * strides[along], outputs[0],
             at.flat(), 1);
  }
}

void GatherNd::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const ValueInfo& indices = inference.inputs[1];
  inference.require_index_type(1);
  if (batch_axes < 0 || batch_axes >= indices.rank() || !indices.shape.back().is_static() ||
      indices.shape.back().value() < 1 || indices.shape.back().value() > x.rank() - batch_axes) {
    fail("indices {} do not fit data {} with batch_dims {}", indices.shape, x.shape, batch_axes);
  }
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    inference.require_equal(x.shape[axis], indices.shape[axis],
                            "data {} and indices {} differ in batch size",
                            {x.shape, indices.shape});
  }
  Shape shape = axes_of(indices.shape, 0, indices.rank() - 1);
  for (const Dim& size : axes_of(x.shape, batch_axes + indices.shape.back().value(), x.rank())) {
    shape.push_back(size);
  }
  inference.add_output(x.type, shape);
}

void GatherNd::reference(InputTensors inputs, OutputTensors outputs) const {
  const Ints& shape = inputs[0].shape();
  const Ints strides = dense_strides(shape);
  Ints tuples = inputs[1].shape();
  const int64_t depth = tuples.back();
  tuples.pop_back();
  const int64_t run = strides[batch_axes + depth - 1];
  for (Position at(tuples); at.is_valid(); at.advance()) {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < batch_axes; ++axis) offset += at[axis] * strides[axis];
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t index = integer_at(inputs[1], at.flat() * depth + k);
      offset += checked_index(index, shape[batch_axes + k]) * strides[batch_axes + k];
    }
    copy_run(inputs[0], offset, outputs[0], at.flat() * run, run);
  }
}

namespace {

const Registered<OperatorEntry> gather_operators{
    operator_entry<Gather>("Gather", 2, 2),
    operator_entry<GatherElements>("GatherElements", 2, 2),
    operator_entry<GatherNd>("GatherND", 2, 2),
};

}  // namespace
}  // namespace ingot
