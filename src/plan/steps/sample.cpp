#include "plan/steps/sample.h"

#include <algorithm>

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool add_sample_step(const Node& node, const Sampling& sampling, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const Value* result = node.output();
  const Dim& channels = result->shape[1];
  Operand source = builder.operand(x);
  if (sampling.rule.kind == formulas::SamplingRule::Kind::fold) {
    source = with_shape(builder.dense(source, source.type),
                        {x->shape[0], channels, sampling.input_pixels});
  }
  source = builder.dense(source, channels_last(source.shape.size()), builder.kernel_type(x));
  StepInputs inputs{{with_shape(source, {x->shape[0], sampling.input_pixels, channels})}};
  for (const std::optional<size_t>& list : {sampling.reals, sampling.integers}) {
    if (list) inputs.add_list(node, *list, builder);
  }
  const Ints order = channels_last(result->rank());
  std::vector<Operand> outputs;
  for (const Value* output : node.outputs) {
    outputs.push_back(
        with_shape(builder.allocate_for(output, order, builder.is_activation(source, x->type)),
                   merged(result->shape, order, {1, order.size() - 1})));
  }
  builder.add_step(SampleDesc{std::make_shared<Sampling>(sampling), inputs.positions},
                   inputs.operands, outputs);
  return true;
}

bool lower_sampling(const Node& node, const SamplingOperator& op, ScheduleBuilder& builder) {
  return add_sample_step(node, op.sampling(node.inputs[0]->shape, node.output()->shape), builder);
}

/// Takes the pools that a `PoolDesc` cannot describe.
bool lower_pool_as_sampling(const Node& node, const Pool& pool, ScheduleBuilder& builder) {
  const Value& x = *node.inputs[0];
  const bool fits = x.rank() - 2 <= formulas::most_sampled_axes;
  if (!fits || (x.rank() <= 5 && node.outputs.size() == 1)) return false;
  return add_sample_step(node, sampling_of(pool, x.shape), builder);
}

const Registered<Lowering> sample_lowerings{
    lowering_of<SamplingOperator>(lower_sampling, takes_floats),
    lowering_of<Pool>(lower_pool_as_sampling, takes_floats)};

}  // namespace

formulas::SamplingArgs sampling_args(const Step& step, const Binding& binding) {
  const auto& [sampling, lists] = step.get<SampleDesc>();
  formulas::SamplingArgs args = sampling->args(binding(step.inputs[0].shape[0]), binding.symbols);
  if (sampling->reals) args.reals = lists.find<float>(binding.inputs, *sampling->reals);
  if (sampling->integers) args.integers = lists.find<int64_t>(binding.inputs, *sampling->integers);
  return args;
}

}  // namespace ingot
