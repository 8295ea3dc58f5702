// The operators that write by index.
#pragma once

#include "ops/math/scalar.h"
#include "ops/operator.h"

namespace ingot {

/// ScatterElements, and ScatterND, whose indices are tuples.
class Scatter final : public Operator {
 public:
  Scatter(AttributeReader& attributes, bool tuples);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

  bool takes_tuples;
  /// Nothing where an update replaces the element.
  std::optional<ScalarOp> reduction;

 private:
  void update(const Tensor& updates, int64_t from, Tensor& result, int64_t to) const;

  int64_t axis_;
};

}  // namespace ingot
