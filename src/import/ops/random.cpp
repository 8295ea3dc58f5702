// Operators that draw random numbers, spelt with the two that graphs have.
#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

auto of_given_shape(const char* op_type) {
  return [=](SourceNode& node) -> Values {
    const Shape shape = to_shape(node.attributes.take_required<Ints>("shape"));
    const Expr pattern = node.expr(node.build.scalar(DataType::float32, 0)).expanded(shape);
    return {pattern.apply(op_type, {}, node.attributes.take_rest())};
  };
}

/// From 0 up to but not including 1.
Expr uniform(SourceNode& node, const Shape& shape, std::optional<float> seed) {
  Attributes attributes;
  if (seed) attributes["seed"] = *seed;
  const Expr pattern = node.expr(node.build.scalar(DataType::float32, 0)).expanded(shape);
  return pattern.apply("RandomUniformLike", {}, attributes);
}

Values bernoulli(SourceNode& node) {
  const Expr chances = node.input(0).floating("the input");
  const Expr draws = uniform(node, chances->shape, node.attributes.take<float>("seed"));
  return {less(draws, chances.cast(draws->type)).cast(node.take_type("dtype", chances->type))};
}

/// A sample is the number of classes whose running total of probability a draw has passed.
Values multinomial(SourceNode& node) {
  const Expr x = node.input(0).with_rank(2, "the input").cast(DataType::float32);
  const Dim count = node.attributes.take_int("sample_size", 1);
  const Expr totals = x.apply("Softmax").apply("CumSum", {node.integer(1)}).unsqueezed({1});
  const Expr draws = uniform(node, {x.size(0), count, 1}, node.attributes.take<float>("seed"));
  const Expr passed = at_most(totals / totals.gathered(node.integer(-1), 2).unsqueezed({2}), draws);
  return {passed.cast(x->type)
              .reduced("ReduceSum", {2})
              .reshaped({x.size(0), count})
              .cast(node.take_type("dtype", DataType::int32))};
}

Values dropout(SourceNode& node) {
  node.attributes.take<float>("ratio");  // Models that have it as an attribute never train.
  const auto seed = node.attributes.take<int64_t>("seed");
  const Expr x = node.input(0);
  const Expr is_training = node.optional_input(2);
  if (!is_training || is_training->known_scalar() == 0.0) {
    if (node.output_count < 2) return {x};
    return {x, x.number(1).cast(node.opset < 10 ? x->type : DataType::boolean).expanded(x->shape)};
  }
  const Expr draws =
      uniform(node, x->shape, seed ? std::optional(static_cast<float>(*seed)) : std::nullopt);
  const Expr given = node.optional_input(1);
  const Expr ratio = is_training.reshaped({}).choose(
      given ? given.reshaped({}).cast(draws->type) : draws.number(0.5), draws.number(0));
  const Expr is_kept = at_most(ratio, draws);
  return {x * (is_kept.cast(ratio->type) / (ratio.number(1) - ratio)).cast(x->type), is_kept};
}

const Registered<Translation> random_translations{
    {"Bernoulli", 1, bernoulli},
    {"Dropout", 3, dropout},
    {"Multinomial", 1, multinomial},
    {"RandomNormal", 0, of_given_shape("RandomNormalLike")},
    {"RandomUniform", 0, of_given_shape("RandomUniformLike")},
};

}  // namespace
}  // namespace ingot::onnx
