#include "ops/nn/normalization.h"

#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.h"

namespace ingot {

void Softmax::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  inference.require_floating(0);
  axis(x.rank());
  inference.add_output(x.type, x.shape);
}

void Softmax::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const Lanes lanes(x.shape(), axis(std::ssize(x.shape())));
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    const auto element = [&](int64_t i) { return real_at(x, lanes.index(lane, i)); };
    double peak = -std::numeric_limits<double>::infinity();  // Subtracted so exp cannot overflow.
    for (int64_t i = 0; i < lanes.length; ++i) peak = std::max(peak, element(i));
    // The peak's own 1 is kept out of the sum, where it would swallow small terms.
    double others = 0;
    double ties = -1;
    for (int64_t i = 0; i < lanes.length; ++i) {
      (element(i) == peak ? ties : others) += std::exp(element(i) - peak);
    }
    others += ties;
    for (int64_t i = 0; i < lanes.length; ++i) {
      const double shifted = element(i) - peak;
      set_real(outputs[0], lanes.index(lane, i),
               is_log ? shifted - std::log1p(others) : std::exp(shifted) / (1 + others));
    }
  }
}

LayerNormalization::LayerNormalization(AttributeReader& attributes)
    : epsilon(attributes.take_float("epsilon", 1e-5F)),
      axis_(attributes.take_int("axis", -1)),
      statistics_type_(type_attribute(attributes.take_int("stash_type", 1))) {}

void LayerNormalization::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  inference.require_floating(0);
  for (size_t i = 1; i < inference.inputs.size(); ++i) {
    inference.require_same_type(0, i);
    inference.require_broadcast_to(inference.inputs[i].shape, x.shape);
  }
  inference.add_output(x.type, x.shape);
  Shape statistics = axes_of(x.shape, 0, axis(x.rank()));
  statistics.resize(x.shape.size(), 1);
  for (size_t i = 1; i < std::min<size_t>(inference.output_count, 3); ++i) {
    inference.add_output(statistics_type_, statistics);
  }
}

void LayerNormalization::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  const size_t rank = x.shape().size();
  const Lanes lanes(x.shape(), axis(std::ssize(x.shape())));
  const int64_t length = lanes.length * lanes.inner;
  const Tensor bias = inputs.size() > 2 ? inputs[2] : scalar_tensor(x.type(), 0);
  const Ints scale_strides = broadcast_strides(inputs[1].shape(), rank);
  const Ints bias_strides = broadcast_strides(bias.shape(), rank);
  Position at(x.shape());
  for (int64_t row = 0; row < lanes.outer; ++row) {
    double mean = 0;
    for (int64_t i = 0; i < length; ++i) mean += real_at(x, row * length + i);
    mean /= static_cast<double>(length);
    double squares = 0;
    for (int64_t i = 0; i < length; ++i)
      squares += std::pow(real_at(x, row * length + i) - mean, 2);
    const double inverse_deviation = 1 / std::sqrt(squares / static_cast<double>(length) + epsilon);
    for (int64_t i = 0; i < length; ++i, at.advance()) {
      const double normal = (real_at(x, at.flat()) - mean) * inverse_deviation;
      set_real(outputs[0], at.flat(),
               normal * real_at(inputs[1], at.offset(scale_strides)) +
                   real_at(bias, at.offset(bias_strides)));
    }
    if (outputs.size() > 1) set_real(outputs[1], row, mean);
    if (outputs.size() > 2) set_real(outputs[2], row, inverse_deviation);
  }
}

namespace {

const Registered<OperatorEntry> normalization_operators{
    operator_entry<LayerNormalization>("LayerNormalization", 2, 3),
    operator_entry<Softmax>("LogSoftmax", 1, 1, true),
    operator_entry<Softmax>("Softmax", 1, 1, false),
};

}  // namespace
}  // namespace ingot
