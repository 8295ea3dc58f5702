// Softmax and the normalisation operators.
#pragma once

#include "ops/operator.h"

namespace ingot {

/// Softmax and LogSoftmax.
class Softmax final : public Operator {
 public:
  Softmax(AttributeReader& attributes, bool takes_log)
      : is_log(takes_log), axis_(attributes.take_int("axis", -1)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

  bool is_log;

 private:
  int64_t axis_;
};

class LayerNormalization final : public Operator {
 public:
  explicit LayerNormalization(AttributeReader& attributes);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  /// The first of the normalised axes.
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

  float epsilon;

 private:
  int64_t axis_;
  DataType statistics_type_;
};

}  // namespace ingot
