// The element-wise operators.
#pragma once

#include "ops/math/scalar.h"
#include "ops/operator.h"

namespace ingot {

/// Any operator that applies one function to broadcast inputs, Cast included.
class Elementwise final : public Operator {
 public:
  enum class Accepts { floats, integers, numbers, booleans, anything };

  Elementwise(AttributeReader& attributes, ScalarOp op, Accepts accepts);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  ScalarFunction function;

 private:
  DataType checked_result_type(const Inference& inference) const;

  Accepts accepts_;
  DataType cast_to_ = DataType::undefined;
  MinifloatRounding rounding_;
};

/// Whether `node` is not null and applies `op`.
bool applies(const Node* node, ScalarOp op);
/// Whether any of the node's inputs or outputs `is_sub_byte_or_fp8`.
bool has_sub_byte_or_fp8_type(const Node& node);
/// The type that an attribute names by its ONNX number.
DataType type_attribute(int64_t code);

}  // namespace ingot
