#include "ops/math/elementwise.h"

#include <algorithm>
#include <array>

namespace ingot {
namespace {

bool gives_truth(ScalarOp op) {
  constexpr ScalarOp tests[] = {ScalarOp::equal, ScalarOp::greater,    ScalarOp::greater_equal,
                                ScalarOp::less,  ScalarOp::less_equal, ScalarOp::is_inf,
                                ScalarOp::is_nan};
  return std::ranges::count(tests, op) > 0;
}

/// `a >= b`, if the answer is the same for all symbol values.
std::optional<Dim> is_at_least(const Dim& a, const Dim& b) {
  if (min_of(a, b) == b) return 1;
  if (min_of(a + 1, b) == a + 1) return 0;
  return std::nullopt;
}

std::optional<Dim> apply_to_sizes(ScalarOp op, const Dim& a, const Dim& b, const Dim& c) {
  // Div truncates, which is the floor only where nothing is negative.
  const bool divides_plainly = a.is_never_negative() && b.is_never_negative() && b != 0;
  switch (op) {
    case ScalarOp::cast: return a;
    case ScalarOp::abs: return max_of(a, a * -1);
    case ScalarOp::neg: return a * -1;
    case ScalarOp::add: return a + b;
    case ScalarOp::sub: return a - b;
    case ScalarOp::mul: return a * b;
    case ScalarOp::min: return min_of(a, b);
    case ScalarOp::max: return max_of(a, b);
    case ScalarOp::div: return divides_plainly ? floor_div(a, b) : exact_div(a, b);
    case ScalarOp::mod: return b == 0 ? std::nullopt : std::optional(a - floor_div(a, b) * b);
    case ScalarOp::greater_equal: return is_at_least(a, b);
    case ScalarOp::less_equal: return is_at_least(b, a);
    case ScalarOp::greater: return is_at_least(a, b + 1);
    case ScalarOp::less: return is_at_least(b, a + 1);
    case ScalarOp::equal:
      if (a == b) return 1;
      if (is_at_least(a, b) == 0 || is_at_least(b, a) == 0) return 0;
      return std::nullopt;
    case ScalarOp::where: return a.is_static() ? std::optional(a != 0 ? b : c) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Shape> infer_sizes(ScalarOp op, const InputInfos& inputs, const ValueInfo& output) {
  constexpr int64_t longest = 64;
  const bool holds_sizes = output.type == DataType::int64 || output.type == DataType::int32 ||
                           (output.type == DataType::boolean && op != ScalarOp::cast);
  if (!holds_sizes || !is_static(output.shape) || product(output.shape).value() > longest) {
    return std::nullopt;
  }
  std::array<Shape, 3> content;
  std::array<Ints, 3> strides;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto known = inputs[i].known_integers();
    if (!known) return std::nullopt;
    content[i] = *known;
    strides[i] = broadcast_strides(evaluate(inputs[i].shape), output.shape.size());
  }
  // Constants go to the reference kernel, where they wrap around as they should.
  if (std::ranges::all_of(content, [](const Shape& sizes) { return is_static(sizes); })) {
    return std::nullopt;
  }
  Shape sizes;
  for (Position at(evaluate(output.shape)); at.is_valid(); at.advance()) {
    std::array<Dim, 3> operands;
    for (size_t i = 0; i < inputs.size(); ++i) operands[i] = content[i][at.offset(strides[i])];
    try {
      const auto size = apply_to_sizes(op, operands[0], operands[1], operands[2]);
      if (!size) return std::nullopt;
      sizes.push_back(*size);
    } catch (const Error&) {
      return std::nullopt;  // The formula overflows or is too long, so the run computes the value.
    }
  }
  return sizes;
}

}  // namespace

DataType type_attribute(int64_t code) {
  if (const auto type = data_type_from_onnx(code)) return *type;
  fail("ONNX element type {} is not supported", code);
}

bool applies(const Node* node, ScalarOp op) {
  const Elementwise* elementwise = node != nullptr ? node->as<Elementwise>() : nullptr;
  return elementwise != nullptr && elementwise->function.op == op;
}

bool has_sub_byte_or_fp8_type(const Node& node) {
  const auto is_of_sub_byte_or_fp8_type = [](const Value* value) {
    return value && is_sub_byte_or_fp8(value->type);
  };
  return std::ranges::any_of(node.inputs, is_of_sub_byte_or_fp8_type) ||
         std::ranges::any_of(node.outputs, is_of_sub_byte_or_fp8_type);
}

Elementwise::Elementwise(AttributeReader& attributes, ScalarOp op, Accepts accepts)
    : function{op}, accepts_(accepts) {
  switch (op) {
    case ScalarOp::cast:
      cast_to_ = type_attribute(attributes.take_required<int64_t>("to"));
      rounding_.saturates = attributes.take_flag("saturate", true);
      rounding_.direction = static_cast<MinifloatRounding::Direction>(
          attributes.take_choice("round_mode", {"up", "down", "nearest"}));
      break;
    case ScalarOp::saturate:
      cast_to_ = type_attribute(attributes.take_required<int64_t>("to"));
      if (cast_to_ != DataType::int8 && cast_to_ != DataType::uint8 &&
          cast_to_ != DataType::float8_e4m3fn) {
        fail("it cannot saturate to {}", cast_to_);
      }
      function.alpha = cast_to_ == DataType::int8 ? INT8_MIN : 0;
      function.beta = function.alpha + UINT8_MAX;
      break;
    case ScalarOp::shift_left:
      if (attributes.take_choice("direction", {"LEFT", "RIGHT"}) == 1) {
        function.op = ScalarOp::shift_right;
      }
      break;
    case ScalarOp::elu: function.alpha = attributes.take_float("alpha", 1); break;
    case ScalarOp::leaky_relu: function.alpha = attributes.take_float("alpha", 0.01F); break;
    case ScalarOp::hard_sigmoid:
      function.alpha = attributes.take_float("alpha", 0.2F);
      function.beta = attributes.take_float("beta", 0.5F);
      break;
    case ScalarOp::is_inf:
      function.alpha = attributes.take_flag("detect_positive", true) ? 1 : 0;
      function.beta = attributes.take_flag("detect_negative", true) ? 1 : 0;
      break;
    case ScalarOp::gelu:
      if (attributes.take_choice("approximate", {"none", "tanh"}) == 1) {
        function.op = ScalarOp::gelu_tanh;
      }
      break;
    case ScalarOp::mod:
      if (attributes.take_flag("fmod", false)) function.op = ScalarOp::fmod;
      break;
    default: break;
  }
}

DataType Elementwise::checked_result_type(const Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  const bool is_boolean = inputs[0].type == DataType::boolean;
  if (accepts_ == Accepts::floats) inference.require_floating(0);
  if (accepts_ == Accepts::integers && (is_boolean || is_floating(inputs[0].type))) {
    fail("input 0 must be an integer, but is {}", inputs[0].type);
  }
  if (accepts_ == Accepts::numbers && is_boolean) fail("input 0 must be a number, but is bool");
  if (accepts_ == Accepts::booleans && !is_boolean) {
    fail("input 0 must be bool, but is {}", inputs[0].type);
  }
  if (function.op == ScalarOp::cast || function.op == ScalarOp::saturate) return cast_to_;
  if (function.op == ScalarOp::where) {
    inference.require_same_type(1, 2);
    return inputs[1].type;
  }
  if (inputs.size() == 2 && function.op != ScalarOp::pow) inference.require_same_type(0, 1);
  return gives_truth(function.op) ? DataType::boolean : inputs[0].type;
}

void Elementwise::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  Shape shape = inputs[0].shape;
  for (size_t i = 1; i < inputs.size(); ++i) shape = inference.broadcast(shape, inputs[i].shape);
  ValueInfo& output = inference.add_output(checked_result_type(inference), shape);
  output.sizes = infer_sizes(function.op, inputs, output);
}

void Elementwise::reference(InputTensors inputs, OutputTensors outputs) const {
  Tensor& output = outputs[0];
  if (function.op == ScalarOp::cast ||
      (function.op == ScalarOp::saturate && is_floating(cast_to_))) {
    return convert_elements(inputs[0], output, rounding_);
  }
  const bool is_real =
      std::ranges::any_of(inputs, [](const Tensor& input) { return is_floating(input.type()); });
  std::array<Ints, 3> strides;
  for (size_t i = 0; i < inputs.size(); ++i) {
    strides[i] = broadcast_strides(inputs[i].shape(), output.shape().size());
  }
  const bool is_wide_unsigned = inputs[0].type() == DataType::uint64;
  for (Position at(output.shape()); at.is_valid(); at.advance()) {
    if (is_real) {
      std::array<double, 3> x{};
      for (size_t i = 0; i < inputs.size(); ++i) x[i] = real_at(inputs[i], at.offset(strides[i]));
      set_real(output, at.flat(), apply(function, x[0], x[1], x[2]));
    } else {
      std::array<int64_t, 3> x{};
      for (size_t i = 0; i < inputs.size(); ++i) {
        x[i] = integer_at(inputs[i], at.offset(strides[i]));
      }
      set_integer(output, at.flat(), apply(function, x[0], x[1], x[2], is_wide_unsigned));
    }
  }
}

namespace {

OperatorTable elementwise_operators() {
  using enum Elementwise::Accepts;
  const auto entry = [](const char* op_type, ScalarOp op, Elementwise::Accepts accepts) {
    return operator_entry<Elementwise>(op_type, operand_count(op), operand_count(op), op, accepts);
  };
  return {
      entry("Abs", ScalarOp::abs, numbers),
      entry("Acos", ScalarOp::acos, floats),
      entry("Acosh", ScalarOp::acosh, floats),
      entry("Add", ScalarOp::add, numbers),
      entry("And", ScalarOp::logical_and, booleans),
      entry("Asin", ScalarOp::asin, floats),
      entry("Asinh", ScalarOp::asinh, floats),
      entry("Atan", ScalarOp::atan, floats),
      entry("Atanh", ScalarOp::atanh, floats),
      entry("BitShift", ScalarOp::shift_left, integers),
      entry("BitwiseAnd", ScalarOp::bitwise_and, integers),
      entry("BitwiseNot", ScalarOp::bitwise_not, integers),
      entry("BitwiseOr", ScalarOp::bitwise_or, integers),
      entry("BitwiseXor", ScalarOp::bitwise_xor, integers),
      entry("Cast", ScalarOp::cast, anything),
      entry("Ceil", ScalarOp::ceil, floats),
      entry("Cos", ScalarOp::cos, floats),
      entry("Cosh", ScalarOp::cosh, floats),
      entry("Div", ScalarOp::div, numbers),
      entry("Elu", ScalarOp::elu, floats),
      entry("Equal", ScalarOp::equal, anything),
      entry("Erf", ScalarOp::erf, floats),
      entry("Exp", ScalarOp::exp, floats),
      entry("Expm1", ScalarOp::expm1, floats),
      entry("Floor", ScalarOp::floor, floats),
      entry("Gelu", ScalarOp::gelu, floats),
      entry("Greater", ScalarOp::greater, numbers),
      entry("GreaterOrEqual", ScalarOp::greater_equal, numbers),
      entry("HardSigmoid", ScalarOp::hard_sigmoid, floats),
      entry("HardSwish", ScalarOp::hard_swish, floats),
      entry("IsInf", ScalarOp::is_inf, floats),
      entry("IsNaN", ScalarOp::is_nan, floats),
      entry("LeakyRelu", ScalarOp::leaky_relu, floats),
      entry("Less", ScalarOp::less, numbers),
      entry("LessOrEqual", ScalarOp::less_equal, numbers),
      entry("Log", ScalarOp::log, floats),
      entry("Log1p", ScalarOp::log1p, floats),
      entry("Max", ScalarOp::max, numbers),
      entry("Min", ScalarOp::min, numbers),
      entry("Mish", ScalarOp::mish, floats),
      entry("Mod", ScalarOp::mod, numbers),
      entry("Mul", ScalarOp::mul, numbers),
      entry("Neg", ScalarOp::neg, numbers),
      entry("Not", ScalarOp::logical_not, booleans),
      entry("Or", ScalarOp::logical_or, booleans),
      entry("PRelu", ScalarOp::prelu, numbers),
      entry("Pow", ScalarOp::pow, numbers),
      entry("Reciprocal", ScalarOp::reciprocal, floats),
      entry("Relu", ScalarOp::relu, numbers),
      entry("Round", ScalarOp::round, floats),
      entry("Sigmoid", ScalarOp::sigmoid, floats),
      entry("Sign", ScalarOp::sign, numbers),
      entry("Sin", ScalarOp::sin, floats),
      entry("Sinh", ScalarOp::sinh, floats),
      entry("Softplus", ScalarOp::softplus, floats),
      entry("Sqrt", ScalarOp::sqrt, floats),
      entry("Sub", ScalarOp::sub, numbers),
      entry("Tan", ScalarOp::tan, floats),
      entry("Tanh", ScalarOp::tanh, floats),
      entry("Where", ScalarOp::where, booleans),
      entry("Xor", ScalarOp::logical_xor, booleans),
      entry("ingot.Saturate", ScalarOp::saturate, floats),
  };
}

const Registered<OperatorEntry> registered_elementwise_operators(elementwise_operators());

}  // namespace
}  // namespace ingot
