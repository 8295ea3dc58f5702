#include "ops/math/reduction.h"

#include <cmath>

#include "ops/math/scalar.h"

namespace ingot {
namespace {

/// Combines elements of a tensor exactly, whether they are real numbers or integers.
class Accumulator {
 public:
  Accumulator(ReduceKind kind, DataType type) : kind_(kind), type_(type) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const int unused_bits = type == DataType::boolean ? 63 : 64 - 8 * int(element_bytes(type));
    const auto highest = static_cast<int64_t>(~uint64_t{0} >> (unused_bits + !is_unsigned(type)));
    switch (kind) {
      case ReduceKind::max:
        start(ScalarOp::max, -infinity, is_unsigned(type) ? 0 : ~highest);
        break;
      case ReduceKind::min: start(ScalarOp::min, infinity, highest); break;
      case ReduceKind::product: start(ScalarOp::mul, 1, 1); break;
      default: start(ScalarOp::add, 0, 0);
    }
  }

  void add(const Tensor& tensor, int64_t index) {
    ++count_;
    if (is_floating(type_)) {
      real_ = apply(function_, real_, real_at(tensor, index), 0.0);
    } else {
      integer_ = apply(function_, integer_, integer_at(tensor, index), 0, is_unsigned(type_));
    }
  }

  void store(Tensor& tensor, int64_t index) const {
    const int64_t divisor = kind_ == ReduceKind::mean ? count_ : 1;
    if (is_floating(type_)) {
      set_real(tensor, index, real_ / static_cast<double>(divisor));
    } else {
      set_integer(tensor, index, divisor == 0 ? 0 : integer_ / divisor);
    }
  }

 private:
  void start(ScalarOp op, double real, int64_t integer) {
    function_.op = op;
    real_ = real;
    integer_ = integer;
  }

  ReduceKind kind_;
  DataType type_;
  ScalarFunction function_;
  double real_ = 0;
  int64_t integer_ = 0;
  int64_t count_ = 0;
};

}  // namespace

std::optional<std::vector<bool>> Reduce::reduced_axes(const InputInfos& inputs) const {
  const int64_t rank = inputs[0].rank();
  if (!inputs.has(1) || product(inputs[1].shape) == 0) {
    return std::vector<bool>(rank, !skips_without_axes_);
  }
  const auto& axes = inputs[1].constant;
  return axes ? std::optional(axis_flags(integers_of(*axes), rank)) : std::nullopt;
}

void Reduce::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  const auto is_reduced = reduced_axes(inference.inputs);
  if (!is_reduced) {
    inference.content(1);
    const int64_t rank = keeps_axes ? x.rank() : x.rank() - inference.list_length(1);
    if (rank < 0) fail("there are more axes to reduce than {} has", x.shape);
    inference.add_output(x.type, inference.unknown_shape(rank));
    return;
  }
  Shape shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (!(*is_reduced)[axis]) {
      shape.push_back(x.shape[axis]);
    } else if (keeps_axes) {
      shape.emplace_back(1);
    }
  }
  ValueInfo& output = inference.add_output(x.type, shape);
  if (kind == ReduceKind::product && x.sizes && product(shape) == 1) {
    output.sizes = Shape{product(*x.sizes)};
  }
}

void Reduce::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const std::vector<bool> is_reduced = reduced_axes(InputInfos(inputs)).value();
  const Ints strides = dense_strides(x.shape());
  Ints kept = x.shape();
  Ints reduced = x.shape();
  for (size_t axis = 0; axis < kept.size(); ++axis) (is_reduced[axis] ? kept : reduced)[axis] = 1;
  for (Position outer(kept); outer.is_valid(); outer.advance()) {
    Accumulator accumulator(kind, x.type());
    for (Position inner(reduced); inner.is_valid(); inner.advance()) {
      accumulator.add(x, outer.offset(strides) + inner.offset(strides));
    }
    accumulator.store(outputs[0], outer.flat());
  }
}

void CumSum::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  inference.require_index_type(1);
  if (inference.list_length(1) != 1) fail("the axis must be a scalar");
  if (const auto& axis = inference.inputs[1].constant) checked_axis(integer_at(*axis, 0), x.rank());
  inference.add_output(x.type, x.shape);
}

void CumSum::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const Lanes lanes(x.shape(), checked_axis(integer_at(inputs[1], 0), std::ssize(x.shape())));
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    Accumulator sum(ReduceKind::sum, x.type());
    for (int64_t step = 0; step < lanes.length; ++step) {
      const int64_t index = lanes.index(lane, is_reversed ? lanes.length - 1 - step : step);
      if (!is_exclusive) sum.add(x, index);
      sum.store(outputs[0], index);
      if (is_exclusive) sum.add(x, index);
    }
  }
}

namespace {

const Registered<OperatorEntry> reduction_operators{
    operator_entry<CumSum>("CumSum", 2, 2),
    operator_entry<Reduce>("ReduceMax", 1, 2, ReduceKind::max),
    operator_entry<Reduce>("ReduceMean", 1, 2, ReduceKind::mean),
    operator_entry<Reduce>("ReduceMin", 1, 2, ReduceKind::min),
    operator_entry<Reduce>("ReduceProd", 1, 2, ReduceKind::product),
    operator_entry<Reduce>("ReduceSum", 1, 2, ReduceKind::sum),
};

}  // namespace
}  // namespace ingot
