// Conversions between real numbers and quantised values, and exact products of such quantised
// values.
#pragma once

#include "ops/math/matrix.h"
#include "ops/nn/window.h"

namespace ingot {

/// What QuantizeLinear and DequantizeLinear share: which scale and zero point each element has.
class LinearQuantization : public Operator {
 public:
  static constexpr size_t scale_input = 1;
  static constexpr size_t zero_point_input = 2;

  explicit LinearQuantization(AttributeReader& attributes);

  /// The axis along which the scale varies. Nothing if one scale serves the whole tensor.
  std::optional<size_t> axis(const Shape& x, const Shape& scale) const;

  /// How many neighbours along the axis share a scale, where scales have the input's rank. Else 0.
  int64_t block_size;

 protected:
  void check_parameters(Inference& inference) const;
  /// Calls `visit` with the position of each element, and that of its scale and zero point.
  void for_each_element(InputTensors inputs,
                        const std::function<void(int64_t, int64_t)>& visit) const;

  std::optional<DataType> output_type_;

 private:
  int64_t axis_;
};

/// saturate(round(x / scale) + zero point), with ties rounded to even.
class QuantizeLinear final : public LinearQuantization {
 public:
  explicit QuantizeLinear(AttributeReader& attributes);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  /// The floating-point type to which the quotient is rounded before it becomes a code.
  DataType quotient_type(DataType x, DataType scale) const;

  /// Bears only on 8-bit floats. Integers always saturate.
  bool saturates;

 private:
  std::optional<DataType> precision_;
};

/// (x - zero point) * scale.
class DequantizeLinear final : public LinearQuantization {
 public:
  using LinearQuantization::LinearQuantization;

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
};

/// Inputs: A, B, and optionally their zero points, for the whole or for each row of A and column
/// of B.
class MatMulInteger final : public Operator {
 public:
  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
};

/// Inputs: X, W, and optionally their zero points. W's may be one for each filter.
class ConvInteger final : public Operator {
 public:
  explicit ConvInteger(AttributeReader& attributes) : conv(attributes) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  Conv conv;
};

/// The lowest and the highest value of an integer type of at most 32 bits.
std::pair<int64_t, int64_t> code_range(DataType type);

}  // namespace ingot
