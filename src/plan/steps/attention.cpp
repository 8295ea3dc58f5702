#include "plan/steps/attention.h"

#include <algorithm>

#include "ops/nn/attention.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool lower_attention(const Node& node, const Attention& attention, ScheduleBuilder& builder) {
  const Value* result = node.output();
  const size_t rank = result->shape.size();
  std::vector<Operand> inputs;
  for (size_t i = 0; i < 3; ++i) {
    Operand side = as_stack(as_activation(node.inputs[i], builder), builder);
    if (i == 1) side = side.seen_as(side.transposed({0, 1, 3, 2}));
    inputs.push_back(is_aligned(side) ? side : builder.dense(side, side.type));
  }
  if (const Value* mask = node.input(Attention::bias_input)) {
    Shape scores = result->shape;
    scores.back() = node.inputs[1]->shape.back();
    const Operand source = as_stored(mask, builder);
    inputs.push_back(as_stack(source.seen_as(source.broadcast_to(scores)), builder));
  }
  // Heads are stored side by side, as the projection that usually follows wants them.
  Ints order = first_integers(rank);
  if (rank == 4 && !result->is_output) order = {0, 2, 1, 3};
  const Operand y = as_stack(builder.allocate_for(result, order, true), builder);
  builder.add_step(AttentionDesc{attention.scale, attention.zeroes_nan_rows}, inputs, {y});
  return true;
}

bool has_attention_kernels(const Node& node, const Backend& backend) {
  const Attention& attention = *node.as<Attention>();
  const Shape& result = node.output()->shape;
  const auto fits = [&](const Value* side) {
    return axes_of(side->shape, 0, result.size() - 2) == axes_of(result, 0, result.size() - 2);
  };
  const auto is_narrow = [](const Dim& size) { return size.is_static() && size.value() <= 256; };
  return node.inputs.size() <= Attention::second_bias_input && !attention.has_window() &&
         attention.softcap == 0 && std::ranges::all_of(std::span(node.inputs).first(3), fits) &&
         is_narrow(node.inputs[0]->shape.back()) && is_narrow(result.back()) &&
         backend.handles(node);
}

const Registered<Lowering> attention_lowerings{
    lowering_of<Attention>(lower_attention, has_attention_kernels)};

}  // namespace

double AttentionDesc::operations(const Step& step, const SymbolValues& symbols) const {
  const int64_t elements =
      product(evaluate(step.inputs[0].shape, symbols)) + step.problem_size(symbols);
  return 2 * static_cast<double>(elements) *
         static_cast<double>(step.inputs[1].shape[2].evaluate(symbols));
}

}  // namespace ingot
