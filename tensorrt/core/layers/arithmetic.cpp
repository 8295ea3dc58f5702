// Layers that compute each element from its like, and matrix products.
#include <numeric>

#include "core/layer_kind.h"

namespace ingot::tensorrt {
namespace {

Values activation(LayerCall& call) {
  const Value x = call.input();
  const std::string name = call.choice(
      "type", {"Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Selu", "Softsign", "Softplus",
               "Clip", "HardSigmoid", "ScaledTanh", "ThresholdedRelu", "Gelu", "TanhGelu"});
  const auto scaled = [&](Value value, const char* key) {
    if (!call.is_set(key) || call.real(key) == 1) return value;
    return call.add("Mul", {value, call.scalar(call.real(key), call.type(x))});
  };
  const auto bound = [&](const char* key) {
    return call.is_set(key) ? call.scalar(call.real(key), call.type(x)) : Value();
  };
  if (name == "Softplus" || name == "ScaledTanh") {
    return {scaled(call.add(name == "Softplus" ? name : "Tanh", {scaled(x, "beta")}), "alpha")};
  }
  if (name == "Clip") return {call.add(name, {x, bound("alpha"), bound("beta")})};
  if (name == "TanhGelu") return {call.add("Gelu", {x}, {{"approximate", "tanh"}})};

  Network::Attributes attributes;
  const bool has_two = name == "Selu" || name == "HardSigmoid";
  const bool has_alpha =
      has_two || name == "LeakyRelu" || name == "Elu" || name == "ThresholdedRelu";
  if (has_alpha && call.is_set("alpha")) attributes["alpha"] = call.real("alpha");
  if (has_two && call.is_set("beta"))
    attributes[name == "Selu" ? "gamma" : "beta"] = call.real("beta");
  return {call.add(name, {x}, attributes)};
}

Values unary(LayerCall& call) {
  const std::string name = call.choice(
      "op", {"Exp",   "Log",  "Sqrt", "Reciprocal", "Abs",   "Neg",   "Sin",   "Cos",   "Tan",
             "Sinh",  "Cosh", "Asin", "Acos",       "Atan",  "Asinh", "Acosh", "Atanh", "Ceil",
             "Floor", "Erf",  "Not",  "Sign",       "Round", "IsInf", "IsNaN"});
  return {call.add(name, {call.input()})};
}

Values elementwise(LayerCall& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  const std::string name =
      call.choice("op", {"Add", "Mul", "Max", "Min", "Sub", "Div", "Pow", "FloorDiv", "And", "Or",
                         "Xor", "Equal", "Greater", "Less"});
  if (call.batch_axes > 0 && call.rank(a) != call.rank(b)) refuse("its inputs differ in rank");
  if (name != "FloorDiv") return {call.add(name, {a, b})};
  if (is_real(call.type(a))) return {call.add("Floor", {call.add("Div", {a, b})})};
  return {call.add("Div", {call.add("Sub", {a, call.add("Mod", {a, b})}), b})};
}

/// Most programs spell batch normalisation with a power of 1, which would keep it from folding.
bool is_power_of_one(const LayerCall& call) {
  const auto power = std::get<Weights>(call.layer.get("power"));
  if (power.count < 1 || power.values == nullptr || !is_real(power.type)) return false;
  const Tensor values(power.type, {power.count},
                      {std::shared_ptr<void>(), const_cast<void*>(power.values)});
  for (int64_t i = 0; i < power.count; ++i) {
    if (values.get(i) != 1) return false;
  }
  return true;
}

Values scale(LayerCall& call) {
  Value y = call.input();
  if (!call.translation.is_for_build()) return {y};
  const int64_t rank = call.rank(y);
  const std::string mode = call.choice("mode", {"uniform", "channel", "elementwise"});
  Sizes shape;
  if (mode != "uniform") {
    const int64_t channels = call.is_set("channel_axis")
                                 ? call.axis(call.number("channel_axis"), rank)
                                 : call.channel_axis(rank);
    if (channels >= rank) refuse("its input has no axis for channels");
    for (int64_t axis = channels; axis < rank; ++axis) {
      shape.push_back(axis == channels || mode == "elementwise" ? call.fixed_size(y, axis) : 1);
    }
  }
  const DataType type = call.type(y);
  const auto apply = [&](const char* op_type, const char* key) {
    if (call.has_weights(key))
      y = call.add(op_type, {y, call.cast(call.weights(key, shape), type)});
  };
  apply("Mul", "scale");
  apply("Add", "shift");
  if (!is_power_of_one(call)) apply("Pow", "power");
  return {y};
}

Values matrix_multiply(LayerCall& call) {
  Values factors;
  Sizes vector_axes;
  for (const int64_t side : {0, 1}) {
    Value factor = call.input(side);
    const std::string form =
        call.choice(side == 0 ? "op0" : "op1", {"none", "transpose", "vector"});
    const int64_t rank = call.rank(factor);
    if (rank - call.batch_axes < (form == "vector" ? 1 : 2))
      refuse("input ", side, " has too few axes");
    if (form == "transpose") {
      Sizes order(rank);
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[rank - 1], order[rank - 2]);
      factor = call.add("Transpose", {factor}, {{"perm", order}});
    } else if (form == "vector") {
      vector_axes.push_back(side - 2);
      factor = call.add("Unsqueeze", {factor, call.integers({side - 2})});
    }
    factors.push_back(factor);
  }
  // TensorRT wants equal ranks, so weights come with leading ones. Without them they are packed.
  const Sizes right = call.shape(factors[1]);
  const Sizes leading(right.begin(), right.end() - 2);
  if (!leading.empty() && !is_dynamic(right) && volume(leading) == 1 &&
      call.rank(factors[0]) >= std::ssize(right)) {
    factors[1] = call.reshape(factors[1], {right.end() - 2, right.end()});
  }
  const Value y = call.add("MatMul", factors);
  return {vector_axes.empty() ? y : call.add("Squeeze", {y, call.integers(vector_axes)})};
}

Values einsum(LayerCall& call) {
  Values inputs;
  for (size_t i = 0; i < call.input_count(); ++i) inputs.push_back(call.input(i));
  return {call.add("Einsum", inputs,
                   {{"equation", std::get<std::string>(call.layer.get("equation"))}})};
}

Values identity(LayerCall& call) {
  const Value x = call.input();
  const DataType wanted = call.output_type(0, call.type(x));
  // Among real numbers and INT8, it only says how a weakly typed network may store them.
  const bool is_hint = is_real(call.type(x)) && (is_real(wanted) || wanted == DataType::int8);
  return {is_hint || wanted == call.type(x) ? call.add("Identity", {x}) : call.cast(x, wanted)};
}

Values cast_layer(LayerCall& call) {
  return {call.add("Cast", {call.input()}, {{"to", call.number("to_type")}})};
}

Values quantization(LayerCall& call, bool quantizes) {
  const Value x = call.input();
  const auto per_channel = [&](Value value) {
    const Sizes shape = call.shape(value);
    return !is_dynamic(shape) && volume(shape) == 1 ? call.reshape(value, {}) : value;
  };
  const Value step = per_channel(call.input(1));
  const auto to_type = static_cast<DataType>(call.number("to_type"));
  const DataType stored = quantizes ? call.output_type(0, to_type) : call.type(x);
  const Value zero_point =
      call.has_input(2) ? call.cast(per_channel(call.input(2)), stored) : Value();
  Network::Attributes attributes;
  if (call.rank(step) > 0) attributes["axis"] = call.number("axis");
  if (!quantizes) {
    return {call.cast(call.add("DequantizeLinear", {x, step, zero_point}, attributes), to_type)};
  }
  attributes["output_dtype"] = static_cast<int64_t>(stored);
  return {call.add("QuantizeLinear", {x, step, zero_point}, attributes)};
}

}  // namespace

std::vector<LayerKind> arithmetic_layers() {
  const auto to = [](DataType type) {
    return Settings{{"axis", -one}, {"to_type", static_cast<int64_t>(type)}};
  };
  return {
      {"ACTIVATION", "Activation", activation, {{"type", zero}, {"alpha", 0.0F}, {"beta", 0.0F}}},
      {"UNARY", "Unary", unary, {{"op", zero}}},
      {"ELEMENTWISE", "ElementWise", elementwise, {{"op", zero}}, 2},
      {"SCALE",
       "Scale",
       scale,
       {{"mode", zero},
        {"shift", Weights()},
        {"scale", Weights()},
        {"power", Weights()},
        {"channel_axis", zero}}},
      {"PARAMETRIC_RELU",
       "Parametric ReLU",
       [](LayerCall& call) { return Values{call.add("PRelu", {call.input(0), call.input(1)})}; },
       {},
       2},
      {"SELECT",
       "Select",
       [](LayerCall& call) {
         return Values{call.add("Where", {call.input(0), call.input(1), call.input(2)})};
       },
       {},
       3,
       true},
      {"MATRIX_MULTIPLY", "Matrix Multiply", matrix_multiply, {{"op0", zero}, {"op1", zero}}, 2},
      {"EINSUM", "Einsum", einsum, {{"equation", std::string()}}, 1, true},
      {"IDENTITY", "Identity", identity},
      {"CAST", "Cast", cast_layer, {{"to_type", one}}},
      {"QUANTIZE", "Quantize", [](LayerCall& call) { return quantization(call, true); },
       to(DataType::int8), 3, true},
      {"DEQUANTIZE", "Dequantize", [](LayerCall& call) { return quantization(call, false); },
       to(DataType::float32), 3, true}};
}

}  // namespace ingot::tensorrt
