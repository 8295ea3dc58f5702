#include "ops/quant/quantization.h"

#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.h"

namespace ingot {
namespace {

std::optional<DataType> optional_type(AttributeReader& attributes, const std::string& name) {
  const int64_t code = attributes.take_int(name, 0);
  return code == 0 ? std::nullopt : std::optional(type_attribute(code));
}

double rounded_to(DataType type, double value) {
  const auto single = static_cast<float>(value);
  if (type == DataType::float16) return half_to_float(float_to_half(single));
  if (type == DataType::bfloat16) return bfloat_to_float(float_to_bfloat(single));
  return type == DataType::float64 ? value : single;
}

bool is_quantized_type(DataType type) {
  if (is_floating(type)) return is_sub_byte_or_fp8(type);
  return type != DataType::boolean && element_bits(type) <= 32;
}

double zero_point_at(InputTensors inputs, int64_t index) {
  constexpr size_t input = LinearQuantization::zero_point_input;
  return inputs.size() > input ? real_at(inputs[input], index) : 0;
}

/// Infers for an operator on 8-bit values as `real` would for real numbers.
void infer_as(const Operator& real, Inference& inference) {
  std::vector<std::optional<ValueInfo>> operands;
  for (size_t i = 0; i < 2; ++i) {
    const ValueInfo& codes = inference.inputs[i];
    if (codes.type != DataType::int8 && codes.type != DataType::uint8) {
      fail("input {} must be int8 or uint8, but is {}", i, codes.type);
    }
    if (inference.inputs.has(i + 2)) inference.require_same_type(i, i + 2);
    operands.emplace_back(ValueInfo{DataType::float64, codes.shape, {}, {}});
  }
  const InputInfos infos(std::move(operands));
  Inference inner(infos, 1, nullptr);
  real.infer(inner);
  inference.requirements = std::move(inner.requirements);
  inference.add_output(DataType::int32, inner.outputs[0].shape);
}

/// The shape under which a zero point broadcasts to its operand: a list runs along `axis`.
template <class Size>
std::vector<Size> spread(std::vector<Size> zero_point, size_t rank, size_t axis) {
  if (zero_point.size() == 1 && axis < rank) zero_point.resize(rank - axis, 1);
  return zero_point;
}

void check_zero_point(Inference& inference, size_t operand, size_t axis) {
  if (!inference.inputs.has(operand + 2)) return;
  const Shape& shape = inference.inputs[operand].shape;
  inference.require_broadcast_to(spread(inference.inputs[operand + 2].shape, shape.size(), axis),
                                 shape);
}

/// An operand's quantised values less their zero point. Doubles hold these, and their sums,
/// exactly.
Tensor centred(InputTensors inputs, size_t operand, size_t axis) {
  Tensor result = converted(inputs[operand], DataType::float64);
  if (inputs.size() <= operand + 2 || !is_present(inputs[operand + 2])) return result;
  const Tensor& zero_point = inputs[operand + 2];
  const size_t rank = result.shape().size();
  const Ints strides = broadcast_strides(spread(zero_point.shape(), rank, axis), rank);
  for (Position at(result.shape()); at.is_valid(); at.advance()) {
    result.data<double>()[at.flat()] -= real_at(zero_point, at.offset(strides));
  }
  return result;
}

void compute_as(const Operator& real, const std::vector<Tensor>& operands, Tensor& output) {
  Tensor sums(DataType::float64, output.shape());
  real.reference(operands, {&sums, 1});
  convert_elements(sums, output);
}

size_t axis_from_end(size_t rank, size_t distance) { return rank - std::min(rank, distance); }

}  // namespace

std::pair<int64_t, int64_t> code_range(DataType type) {
  const int64_t count = int64_t{1} << element_bits(type);
  const int64_t lowest = is_unsigned(type) ? 0 : -count / 2;
  return {lowest, lowest + count - 1};
}

LinearQuantization::LinearQuantization(AttributeReader& attributes)
    : block_size(attributes.take_int("block_size", 0)),
      output_type_(optional_type(attributes, "output_dtype")),
      axis_(attributes.take_int("axis", 1)) {
  if (block_size < 0) fail("block_size is {}, but must not be negative", block_size);
}

std::optional<size_t> LinearQuantization::axis(const Shape& x, const Shape& scale) const {
  if (product(scale) == 1) return std::nullopt;
  return checked_axis(axis_, std::ssize(x));
}

void LinearQuantization::check_parameters(Inference& inference) const {
  const Shape& x = inference.inputs[0].shape;
  const Shape& scale = inference.inputs[scale_input].shape;
  const auto along = axis(x, scale);
  Shape wanted;
  if (along && block_size == 0) wanted = {x[*along]};
  if (along && block_size > 0) {
    wanted = x;
    wanted[*along] = floor_div(x[*along] - 1, block_size) + 1;
  }
  for (size_t i = scale_input; i < inference.inputs.size(); ++i) {
    if (!along && product(inference.inputs[i].shape) == 1) continue;
    inference.require_shape(i, wanted, i == scale_input ? "the scale" : "the zero point");
  }
}

void LinearQuantization::for_each_element(
    InputTensors inputs, const std::function<void(int64_t, int64_t)>& visit) const {
  const Ints& scale_shape = inputs[scale_input].shape();
  const auto along = axis(to_shape(inputs[0].shape()), to_shape(scale_shape));
  if (!along) {
    for (int64_t i = 0; i < inputs[0].element_count(); ++i) visit(i, 0);
    return;
  }
  const Lanes lanes(inputs[0].shape(), *along);
  int64_t element = 0;
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (int64_t position = 0; position < lanes.length; ++position) {
      const int64_t block =
          block_size == 0 ? 0 : outer * scale_shape[*along] + position / block_size;
      for (int64_t inner = 0; inner < lanes.inner; ++inner) {
        visit(element++, block_size == 0 ? position : block * lanes.inner + inner);
      }
    }
  }
}

QuantizeLinear::QuantizeLinear(AttributeReader& attributes)
    : LinearQuantization(attributes),
      saturates(attributes.take_flag("saturate", true)),
      precision_(optional_type(attributes, "precision")) {}

DataType QuantizeLinear::quotient_type(DataType x, DataType scale) const {
  if (precision_) return *precision_;
  if (scale == DataType::int32 || x == DataType::int32) return DataType::float64;
  return is_sub_byte_or_fp8(scale) ? DataType::float32 : scale;
}

void QuantizeLinear::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  check_parameters(inference);
  DataType type = output_type_.value_or(DataType::uint8);
  if (inputs.has(zero_point_input)) type = inputs[zero_point_input].type;
  if (output_type_.value_or(type) != type) {
    fail("output_dtype is {}, but the zero point is {}", *output_type_, type);
  }
  if (!is_quantized_type(type)) fail("{} is not a type for quantised values", type);
  inference.add_output(type, inputs[0].shape);
}

void QuantizeLinear::reference(InputTensors inputs, OutputTensors outputs) const {
  Tensor& y = outputs[0];
  const DataType type = y.type();
  const DataType working = quotient_type(inputs[0].type(), inputs[scale_input].type());
  const auto range = code_range(type);
  for_each_element(inputs, [&](int64_t element, int64_t parameter) {
    const double x = rounded_to(working, real_at(inputs[0], element));
    const double scale = rounded_to(working, real_at(inputs[scale_input], parameter));
    const double quotient = rounded_to(working, x / scale);
    const double zero_point = zero_point_at(inputs, parameter);
    if (is_floating(type)) {
      // Adding a zero point of 0 would lose the sign of a zero.
      const double shifted = zero_point == 0 ? quotient : quotient + zero_point;
      y.data<uint8_t>()[element] = encode_minifloat(type, shifted, {.saturates = saturates});
      return;
    }
    const double code = std::nearbyint(quotient) + zero_point;
    const auto lowest = static_cast<double>(range.first);
    set_real(y, element, std::fmin(std::fmax(code, lowest), static_cast<double>(range.second)));
  });
}

void DequantizeLinear::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  check_parameters(inference);
  if (!is_quantized_type(inputs[0].type))
    fail("{} is not a type for quantised values", inputs[0].type);
  if (inputs.has(zero_point_input)) inference.require_same_type(0, zero_point_input);
  const DataType type = output_type_.value_or(inputs[scale_input].type);
  if (!is_floating(type) || is_sub_byte_or_fp8(type)) fail("the result cannot be {}", type);
  inference.add_output(type, inputs[0].shape);
}

void DequantizeLinear::reference(InputTensors inputs, OutputTensors outputs) const {
  for_each_element(inputs, [&](int64_t element, int64_t parameter) {
    const double steps = real_at(inputs[0], element) - zero_point_at(inputs, parameter);
    set_real(outputs[0], element, steps * real_at(inputs[scale_input], parameter));
  });
}

void MatMulInteger::infer(Inference& inference) const {
  infer_as(MatMul(), inference);
  check_zero_point(inference, 0, axis_from_end(inference.inputs[0].shape.size(), 2));
  check_zero_point(inference, 1, axis_from_end(inference.inputs[1].shape.size(), 1));
}

void MatMulInteger::reference(InputTensors inputs, OutputTensors outputs) const {
  compute_as(MatMul(),
             {centred(inputs, 0, axis_from_end(inputs[0].shape().size(), 2)),
              centred(inputs, 1, axis_from_end(inputs[1].shape().size(), 1))},
             outputs[0]);
}

void ConvInteger::infer(Inference& inference) const {
  infer_as(conv, inference);
  if (inference.inputs.has(2) && product(inference.inputs[2].shape) != 1) {
    fail("the input's zero point must be a scalar, but is {}", inference.inputs[2].shape);
  }
  check_zero_point(inference, 0, 0);
  check_zero_point(inference, 1, 0);
}

void ConvInteger::reference(InputTensors inputs, OutputTensors outputs) const {
  compute_as(conv, {centred(inputs, 0, 0), centred(inputs, 1, 0)}, outputs[0]);
}

namespace {

const Registered<OperatorEntry> quantization_operators{
    operator_entry<ConvInteger>("ConvInteger", 2, 4),
    operator_entry<DequantizeLinear>("DequantizeLinear", 2, 3),
    operator_entry<MatMulInteger>("MatMulInteger", 2, 4),
    operator_entry<QuantizeLinear>("QuantizeLinear", 2, 3),
};

}  // namespace
}  // namespace ingot
