#include "plan/schedule/bulk_binding.h"

#include <algorithm>

namespace ingot {

formulas::ResizeLists resize_lists(const ResizeWork& work, const Binding& binding) {
  formulas::ResizeLists lists{
      .count = static_cast<int>(work.inputs.size()),
      .roi = work.lists.find<float>(binding.inputs, Resize::roi_input),
      .scales = work.lists.find<float>(binding.inputs, Resize::scales_input),
      .sizes = work.lists.find<int64_t>(binding.inputs, Resize::sizes_input)};
  std::ranges::copy(evaluate(work.inputs, binding.symbols), lists.inputs);
  std::ranges::copy(evaluate(work.outputs, binding.symbols), lists.outputs);
  return lists;
}

int64_t resize_tap_count(const ResizeWork& work, size_t side, const SymbolValues& symbols) {
  const std::optional<int> entry = work.entries[side];
  if (!entry) return 1;
  return formulas::resize_tap_count(work.op->rule, work.inputs[*entry].evaluate(symbols),
                                    work.outputs[*entry].evaluate(symbols));
}

formulas::SamplingSite sampling_site(const Step& step, const Binding& binding) {
  const auto& [sampling, lists] = std::get<SampleWork>(step.work);
  formulas::SamplingSite site = sampling->site(binding(step.inputs[0].shape[0]), binding.symbols);
  if (sampling->reals) site.reals = lists.find<float>(binding.inputs, *sampling->reals);
  if (sampling->integers) site.integers = lists.find<int64_t>(binding.inputs, *sampling->integers);
  return site;
}

formulas::Detections detections_of(const Step& step, const Binding& binding) {
  using enum NonMaxSuppression::Input;
  const auto& [op, inputs] = std::get<SuppressWork>(step.work);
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

formulas::ScatterSite scatter_site(const Step& step, const Binding& binding) {
  const auto& work = std::get<ScatterWork>(step.work);
  formulas::ScatterSite site{.updates = binding.inputs[0],
                             .indices = binding.inputs[1],
                             .output = binding.outputs[0],
                             .count = step.problem_size(binding.symbols),
                             .index_stride = binding(work.index_stride)};
  for (size_t axis = 0; axis < step.outputs[0].shape.size(); ++axis) {
    site.walk[axis] = {binding(step.outputs[0].shape[axis]), binding(step.inputs[0].strides[axis]),
                       binding(step.inputs[1].strides[axis]),
                       binding(step.outputs[0].strides[axis])};
  }
  std::ranges::copy(evaluate(work.sizes, binding.symbols), site.sizes);
  std::ranges::copy(evaluate(work.strides, binding.symbols), site.strides);
  return site;
}

formulas::Sequences sequences_of(const Step& step, const Binding& binding) {
  const InputPlaces& inputs = std::get<RecurrentWork>(step.work).inputs;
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
