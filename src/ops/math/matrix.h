// Operators that multiply matrices.
#pragma once

#include "ops/operator.h"

namespace ingot {

class MatMul final : public Operator {
 public:
  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
};

}  // namespace ingot
