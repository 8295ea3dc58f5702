#include "plan/schedule/bulk_binding.h"

#include <algorithm>

namespace ingot {

formulas::ResizeLists resize_lists(const ResizeDesc& desc, const Binding& binding) {
  formulas::ResizeLists lists{
      .count = static_cast<int>(desc.inputs.size()),
      .roi = desc.lists.find<float>(binding.inputs, Resize::roi_input),
      .scales = desc.lists.find<float>(binding.inputs, Resize::scales_input),
      .sizes = desc.lists.find<int64_t>(binding.inputs, Resize::sizes_input)};
  std::ranges::copy(evaluate(desc.inputs, binding.symbols), lists.inputs);
  std::ranges::copy(evaluate(desc.outputs, binding.symbols), lists.outputs);
  return lists;
}

int64_t resize_tap_count(const ResizeDesc& desc, size_t side, const SymbolValues& symbols) {
  const std::optional<int> entry = desc.entries[side];
  if (!entry) return 1;
  return formulas::resize_tap_count(desc.op->rule, desc.inputs[*entry].evaluate(symbols),
                                    desc.outputs[*entry].evaluate(symbols));
}

formulas::SamplingArgs sampling_args(const Step& step, const Binding& binding) {
  const auto& [sampling, lists] = std::get<SampleDesc>(step.desc);
  formulas::SamplingArgs args = sampling->args(binding(step.inputs[0].shape[0]), binding.symbols);
  if (sampling->reals) args.reals = lists.find<float>(binding.inputs, *sampling->reals);
  if (sampling->integers) args.integers = lists.find<int64_t>(binding.inputs, *sampling->integers);
  return args;
}

formulas::Detections detections_of(const Step& step, const Binding& binding) {
  using enum NonMaxSuppression::Input;
  const auto& [op, inputs] = std::get<NmsDesc>(step.desc);
  const Ints shape = evaluate(step.inputs[scores].shape, binding.symbols);
  return {.batch = shape[0],
          .classes = shape[1],
          .count = shape[2],
          .are_centred = op->are_centred,
          .boxes = inputs.find<float>(binding.inputs, boxes),
          .scores = inputs.find<float>(binding.inputs, scores),
          .most_kept = inputs.find<int64_t>(binding.inputs, most_kept),
          .overlap_threshold = inputs.find<float>(binding.inputs, overlap_threshold),
          .score_threshold = inputs.find<float>(binding.inputs, score_threshold)};
}

formulas::ScatterArgs scatter_args(const Step& step, const Binding& binding) {
  const auto& desc = std::get<ScatterDesc>(step.desc);
  formulas::ScatterArgs args{.updates = binding.inputs[0],
                             .indices = binding.inputs[1],
                             .output = binding.outputs[0],
                             .count = step.problem_size(binding.symbols),
                             .index_stride = binding(desc.index_stride)};
  for (size_t axis = 0; axis < step.outputs[0].shape.size(); ++axis) {
    args.walk[axis] = {binding(step.outputs[0].shape[axis]), binding(step.inputs[0].strides[axis]),
                       binding(step.inputs[1].strides[axis]),
                       binding(step.outputs[0].strides[axis])};
  }
  std::ranges::copy(evaluate(desc.sizes, binding.symbols), args.sizes);
  std::ranges::copy(evaluate(desc.strides, binding.symbols), args.strides);
  return args;
}

formulas::Sequences sequences_of(const Step& step, const Binding& binding) {
  const InputPlaces& inputs = std::get<RecurrentDesc>(step.desc).inputs;
  const Ints shape = evaluate(step.outputs[0].shape, binding.symbols);
  const auto reals = [&](size_t input) { return inputs.find<float>(binding.inputs, input); };
  return {.steps = shape[0],
          .batch = shape[1],
          .directions = shape[2],
          .hidden = shape[3],
          .from_input = static_cast<const float*>(binding.inputs[0]),
          .weights = reals(Recurrent::state_weights),
          .bias = reals(Recurrent::bias),
          .lengths = inputs.find<int>(binding.inputs, Recurrent::lengths),
          .initial_state = reals(Recurrent::initial_state),
          .initial_memory = reals(Recurrent::initial_memory),
          .peepholes = reals(Recurrent::peepholes),
          .output = static_cast<float*>(binding.outputs[0]),
          .state = static_cast<float*>(binding.outputs[1]),
          .memory = static_cast<float*>(binding.outputs[2])};
}

}  // namespace ingot
