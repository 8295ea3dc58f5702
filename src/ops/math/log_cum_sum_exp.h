// LogCumSumExp: the logarithms of the running sums of exponentials along one axis.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/operator.h"

namespace ingot {

/// log(exp(a) + exp(b)), without overflow.
template <class Real>
Real log_add_exp(Real a, Real b) {
  const Real gap = a == b ? 0 : std::abs(a - b);  // Equal infinities would give NaN.
  return std::max(a, b) + std::log1p(std::exp(-gap));
}

class LogCumSumExp final : public Operator {
 public:
  explicit LogCumSumExp(AttributeReader& attributes) : axis_(attributes.take_int("axis", 0)) {}

  void infer(Inference& inference) const override {
    inference.require_floating(0);
    checked_axis(axis_, inference.inputs[0].rank());
    inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Lanes lanes = lanes_of(inputs[0].shape());
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      double total = -std::numeric_limits<double>::infinity();
      for (int64_t i = 0; i < lanes.length; ++i) {
        total = log_add_exp(total, real_at(inputs[0], lanes.index(lane, i)));
        set_real(outputs[0], lanes.index(lane, i), total);
      }
    }
  }

  Lanes lanes_of(const Ints& shape) const {
    return {shape, checked_axis(axis_, std::ssize(shape))};
  }

 private:
  int64_t axis_;
};

inline const Registered<OperatorEntry> log_cum_sum_exp_operator{
    operator_entry<LogCumSumExp>("LogCumSumExp", 1, 1)};

}  // namespace ingot
