// CumProd: running products along one axis.
#pragma once

#include "ops/operator.h"

namespace ingot {

class CumProd final : public Operator {
 public:
  explicit CumProd(AttributeReader& attributes)
      : is_exclusive(attributes.take_flag("exclusive", false)),
        is_reversed(attributes.take_flag("reverse", false)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  bool is_exclusive;
  bool is_reversed;
};

}  // namespace ingot
