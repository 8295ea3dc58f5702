#include "ops/math/cum_prod.h"

#include <utility>

namespace ingot {
namespace {

template <class Number>
void accumulate(const CumProd& op, const Lanes& lanes, const Tensor& x, Tensor& y, auto read,
                auto write) {
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    Number total = 1;
    for (int64_t step = 0; step < lanes.length; ++step) {
      const int64_t index = lanes.index(lane, op.is_reversed ? lanes.length - 1 - step : step);
      const Number before = std::exchange(total, total * read(x, index));
      write(y, index, op.is_exclusive ? before : total);
    }
  }
}

const Registered<OperatorEntry> cum_prod_operator{operator_entry<CumProd>("CumProd", 2, 2)};

}  // namespace

void CumProd::infer(Inference& inference) const {
  inference.require_index_type(1);
  if (inference.list_length(1) != 1) fail("the axis must be a scalar");
  inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
}

void CumProd::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const Lanes lanes(x.shape(), checked_axis(integer_at(inputs[1], 0), std::ssize(x.shape())));
  if (is_floating(x.type())) {
    accumulate<double>(*this, lanes, x, outputs[0], real_at, set_real);
  } else {
    accumulate<uint64_t>(*this, lanes, x, outputs[0], integer_at, set_integer);
  }
}

}  // namespace ingot
