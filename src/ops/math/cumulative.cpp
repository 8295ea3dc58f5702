// CumProd and LogCumSumExp. CumSum is in reduction.cpp.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/operator.h"

namespace ingot {
namespace {

class CumProd final : public Operator {
 public:
  explicit CumProd(AttributeReader& attributes)
      : is_exclusive_(attributes.take_flag("exclusive", false)),
        is_reversed_(attributes.take_flag("reverse", false)) {}

  void infer(Inference& inference) const override {
    inference.require_index_type(1);
    if (inference.list_length(1) != 1) fail("the axis must be a scalar");
    inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Tensor& x = inputs[0];
    const Lanes lanes(x.shape(), checked_axis(integer_at(inputs[1], 0), std::ssize(x.shape())));
    if (is_floating(x.type())) {
      accumulate<double>(lanes, x, outputs[0], real_at, set_real);
    } else {
      accumulate<uint64_t>(lanes, x, outputs[0], integer_at, set_integer);
    }
  }

 private:
  template <class Number>
  void accumulate(const Lanes& lanes, const Tensor& x, Tensor& y, auto read, auto write) const {
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      Number total = 1;
      for (int64_t step = 0; step < lanes.length; ++step) {
        const int64_t index = lanes.index(lane, is_reversed_ ? lanes.length - 1 - step : step);
        const Number before = std::exchange(total, total * read(x, index));
        write(y, index, is_exclusive_ ? before : total);
      }
    }
  }

  bool is_exclusive_;
  bool is_reversed_;
};

class LogCumSumExp final : public Operator {
 public:
  explicit LogCumSumExp(AttributeReader& attributes) : axis_(attributes.take_int("axis", 0)) {}

  void infer(Inference& inference) const override {
    inference.require_floating(0);
    checked_axis(axis_, inference.inputs[0].rank());
    inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Lanes lanes(inputs[0].shape(), checked_axis(axis_, std::ssize(inputs[0].shape())));
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      double total = -std::numeric_limits<double>::infinity();
      for (int64_t i = 0; i < lanes.length; ++i) {
        const double next = real_at(inputs[0], lanes.index(lane, i));
        const double gap = next == total ? 0 : std::abs(next - total);
        total = std::max(total, next) + std::log1p(std::exp(-gap));
        set_real(outputs[0], lanes.index(lane, i), total);
      }
    }
  }

 private:
  int64_t axis_;
};

const Registered<OperatorEntry> cumulative_operators{
    operator_entry<CumProd>("CumProd", 2, 2),
    operator_entry<LogCumSumExp>("LogCumSumExp", 1, 1),
};

}  // namespace
}  // namespace ingot
