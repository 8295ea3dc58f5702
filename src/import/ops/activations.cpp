// Activations that are spelt with simpler ones, and so fuse as those do.
#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

/// Intermediate results of 16 bits would lose more than the result's own rounding does.
template <class Formula>
auto in_fp32(Formula formula) {
  return [=](SourceNode& node) -> Values {
    const Expr x = node.input(0);
    return {formula(node, x.widened()).cast(x->type)};
  };
}

Expr celu(SourceNode& node, Expr x) {
  const float alpha = node.attributes.take_float("alpha", 1);
  return less(x, x.number(0)).choose((x / alpha).apply("Expm1") * alpha, x);
}

Expr selu(SourceNode& node, Expr x) {
  const float alpha = node.attributes.take_float("alpha", 1.67326319F);
  return x.apply("Elu", {}, {{"alpha", alpha}}) * node.attributes.take_float("gamma", 1.05070102F);
}

Expr shrink(SourceNode& node, Expr x) {
  const float bias = node.attributes.take_float("bias", 0);
  const float threshold = node.attributes.take_float("lambd", 0.5F);
  if (!is_floating(x->type)) x = x.cast(DataType::float64);
  const Expr upper_part = less(x.number(threshold), x).choose(x - bias, x.number(0));
  return less(x, x.number(-threshold)).choose(x + bias, upper_part);
}

Expr softsign(SourceNode& /*node*/, Expr x) { return x / (x.apply("Abs") + 1); }

Expr thresholded_relu(SourceNode& node, Expr x) {
  return less(x.number(node.attributes.take_float("alpha", 1)), x).choose(x, x.number(0));
}

auto swish(float default_alpha) {
  return [=](SourceNode& node, Expr x) {
    return x * (x * node.attributes.take_float("alpha", default_alpha)).apply("Sigmoid");
  };
}

Expr gated(SourceNode& node, Expr gate) {
  return gate * node.input(1).with_shape(gate->shape, "B").widened();
}

Expr swiglu(SourceNode& node, Expr x) { return gated(node, swish(1)(node, x)); }

Expr geglu(SourceNode& node, Expr x) {
  return gated(node, x.apply("Gelu", {}, node.attributes.take_rest()));
}

auto gelu_after_bias(const char* approximation) {
  return [=](SourceNode& node) -> Values {
    const Expr x = plus_optional(node.input(0), node.optional_input(1));
    return {x.apply("Gelu", {}, {{"approximate", approximation}})};
  };
}

const Registered<Translation> activation_translations{
    {"Celu", 1, in_fp32(celu)},
    {"GeGLU", 2, in_fp32(geglu)},
    {"Selu", 1, in_fp32(selu)},
    {"Shrink", 1, in_fp32(shrink)},
    {"Softsign", 1, in_fp32(softsign)},
    {"SwiGLU", 2, in_fp32(swiglu)},
    {"Swish", 1, in_fp32(swish(1))},
    {"ThresholdedRelu", 1, in_fp32(thresholded_relu)},
    {"com.microsoft.BiasGelu", 2, gelu_after_bias("none")},
    {"com.microsoft.FastGelu", 2, gelu_after_bias("tanh")},
    {"com.microsoft.Gelu", 1, gelu_after_bias("none")},
    {"com.microsoft.QuickGelu", 1, in_fp32(swish(1.702F))},
};

}  // namespace
}  // namespace ingot::onnx
