#include "ops/nn/expert_matmul.h"

namespace ingot {

ExpertMatMul::ExpertMatMul(AttributeReader& reader)
    : experts(reader.take_required<int64_t>("experts")) {
  if (experts < 1) fail("there must be at least one expert");
  if (reader.take_flag("is_quantized", false)) format = BlockQuantizedMatMul(reader);
}

void ExpertMatMul::infer(Inference& inference) const {
  const InputInfos& inputs = inference.inputs;
  const ValueInfo& a = inputs[0];
  const ValueInfo& choices = inputs[choices_input];
  const ValueInfo& weights = inputs[first_weights_input];
  inference.require_floating(0);
  if (a.rank() != 3 || choices.rank() != 2 || choices.type != DataType::int64 ||
      weights.rank() != (format ? 2 : 3) ||
      (inputs.size() > first_weights_input + 1) != format.has_value()) {
    fail("A {}, the choices {} and the weights {} do not fit", a.shape, choices.shape,
         weights.shape);
  }
  const Dim depth = format ? format->depth : weights.shape[1];
  const Dim columns = format ? floor_div(weights.shape[0], experts) : weights.shape[2];
  if (!format) inference.require_same_type(0, first_weights_input);
  inference.require_equal(weights.shape[0], format ? columns * experts : experts,
                          "the weights {} do not fit {} experts", {weights.shape, {experts}});
  inference.require_shape(0, {choices.shape[0], a.shape[1] == 1 ? 1 : choices.shape[1], depth},
                          "the experts' input");
  inference.add_output(a.type, joined(choices.shape, {columns}));
}

Values ExpertMatMul::decompose(NodeBuilder& /*build*/, const std::vector<Expr>& inputs) const {
  const Expr a = inputs[0];
  const Expr weights = inputs[first_weights_input];
  const Expr all =
      format ? a.apply(BlockQuantizedMatMul::op_type,
                       {inputs.begin() + first_weights_input, inputs.end()}, format->attributes())
             : matmul(a, weights.transposed({1, 0, 2}).reshaped(
                             {weights.size(1), weights.size(2) * experts}));
  const Dim columns = floor_div(all.size(2), experts);
  const Shape& slots = inputs[choices_input]->shape;
  const Shape result = joined(slots, {columns});
  const bool shares_input = a.size(1) == 1;
  const Shape places = shares_input ? result : joined(slots, {1, columns});
  const Expr choices = inputs[choices_input].unsqueezed(shares_input ? Ints{2} : Ints{2, 3});
  return {all.reshaped(joined(shares_input ? Shape{slots[0]} : slots, {experts, columns}))
              .apply("GatherElements", {choices.expanded(places)}, {{"axis", int64_t{-2}}})
              .reshaped(result)};
}

namespace {

const Registered<OperatorEntry> expert_matmul_operators{
    operator_entry<ExpertMatMul>(ExpertMatMul::op_type, 3, 5)};

}  // namespace
}  // namespace ingot
