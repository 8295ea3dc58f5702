#include "ops/tensor/scatter.h"

#include <algorithm>

#include "ops/tensor/gather.h"

namespace ingot {

Scatter::Scatter(AttributeReader& attributes, bool tuples)
    : takes_tuples(tuples), axis_(tuples ? 0 : attributes.take_int("axis", 0)) {
  constexpr std::optional<ScalarOp> reductions[] = {std::nullopt, ScalarOp::add, ScalarOp::mul,
                                                    ScalarOp::max, ScalarOp::min};
  reduction = reductions[attributes.take_choice("reduction", {"none", "add", "mul", "max", "min"})];
}

void Scatter::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const Shape& indices = inference.inputs[1].shape;
  const Shape& updates = inference.inputs[2].shape;
  inference.require_index_type(1);
  inference.require_same_type(0, 2);
  constexpr const char* misfit = "data {}, indices {} and updates {} do not fit each other";
  Shape wanted = indices;
  if (takes_tuples) {
    if (indices.empty() || !indices.back().is_static() || indices.back().value() > x.rank()) {
      fail(misfit, x.shape, indices, updates);
    }
    wanted.pop_back();
    wanted.insert(wanted.end(), x.shape.begin() + indices.back().value(), x.shape.end());
  } else {
    if (indices.size() != x.shape.size()) fail(misfit, x.shape, indices, updates);
    const size_t along = axis(x.rank());
    for (size_t other = 0; other < indices.size(); ++other) {
      if (other == along) continue;
      inference.require_at_least(x.shape[other], indices[other], misfit,
                                 {x.shape, indices, updates});
    }
  }
  if (wanted.size() != updates.size()) fail(misfit, x.shape, indices, updates);
  for (size_t i = 0; i < wanted.size(); ++i) {
    inference.require_equal(wanted[i], updates[i], misfit, {x.shape, indices, updates});
  }
  inference.add_output(x.type, x.shape);
}

void Scatter::update(const Tensor& updates, int64_t from, Tensor& result, int64_t to) const {
  const DataType type = result.type();
  if (!reduction) {
    const size_t bytes = element_bytes(type);
    std::copy_n(updates.data<char>() + from * bytes, bytes, result.data<char>() + to * bytes);
  } else if (is_floating(type)) {
    set_real(result, to, apply({*reduction}, real_at(result, to), real_at(updates, from), 0.0));
  } else {
    set_integer(result, to,
                apply({*reduction}, integer_at(result, to), integer_at(updates, from), 0,
                      is_unsigned(type)));
  }
}

void Scatter::reference(InputTensors inputs, OutputTensors outputs) const {
  const Ints& shape = inputs[0].shape();
  const Tensor& indices = inputs[1];
  const Ints strides = dense_strides(shape);
  convert_elements(inputs[0], outputs[0]);
  if (!takes_tuples) {
    const size_t along = axis(std::ssize(shape));
    for (Position at(indices.shape()); at.is_valid(); at.advance()) {
      const int64_t index = checked_index(integer_at(indices, at.flat()), shape[along]);
      update(inputs[2], at.flat(), outputs[0],
             at.offset(strides) + (index - at[along]) * strides[along]);
    }
    return;
  }
  const int64_t depth = indices.shape().back();
  const int64_t run = product(Ints(shape.begin() + depth, shape.end()));
  for (int64_t tuple = 0; tuple * run < inputs[2].element_count(); ++tuple) {
    int64_t offset = 0;
    for (int64_t k = 0; k < depth; ++k) {
      offset += checked_index(integer_at(indices, tuple * depth + k), shape[k]) * strides[k];
    }
    for (int64_t i = 0; i < run; ++i) update(inputs[2], tuple * run + i, outputs[0], offset + i);
  }
}

namespace {

const Registered<OperatorEntry> scatter_operators{
    operator_entry<Scatter>("ScatterElements", 3, 3, false),
    operator_entry<Scatter>("ScatterND", 3, 3, true),
};

}  // namespace
}  // namespace ingot
