// Gives element-wise steps several results, so that they read what they share once.
#include <algorithm>

#include "plan/lower/passes/axis_map.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/schedule/unfused_form.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

bool can_have_more_results(const Step& step) {
  const DataType type = step.outputs[0].type;
  return step.as<PointwiseDesc>() != nullptr && fits_in_float(type) &&
         !has_lookups(step.get<PointwiseDesc>().program);
}

bool is_broadcast(const Operand& operand) {
  return std::ranges::count(operand.strides, Dim(0)) > 0;
}

/// The operands through which two steps walk over the same elements, the earlier step's first.
std::optional<std::pair<Operand, Operand>> shared_operands(const Step& first, const Step& second) {
  if (product(first.outputs[0].shape) != product(second.outputs[0].shape)) return std::nullopt;
  for (const Operand& input : second.inputs) {
    if (input.buffer == first.outputs[0].buffer) {
      // Anything else in that buffer might not be written yet.
      const bool is_only_use =
          std::ranges::count(second.inputs, input.buffer, &Operand::buffer) == 1;
      if (!is_only_use || !input.is_dense(input.storage_order())) return std::nullopt;
      return std::pair(first.outputs[0], input);
    }
  }
  for (const Operand& input : second.inputs) {
    if (is_broadcast(input) || std::ranges::count(first.inputs, input) == 0) continue;
    const Operand same_positions = input.seen_as(Strided::dense(input.shape));
    return std::pair(same_positions, same_positions);
  }
  return std::nullopt;
}

bool uses_buffer(const std::vector<Operand>& operands, int buffer) {
  return std::ranges::count(operands, buffer, &Operand::buffer) > 0;
}

std::optional<Step> merged_steps(const Step& first, const Step& second,
                                 const ScheduleEditor& editor) {
  const auto shared = shared_operands(first, second);
  if (!shared || first.outputs[0].type != second.outputs[0].type) return std::nullopt;
  const auto& [theirs, ours] = *shared;
  const bool is_fed = ours.buffer == first.outputs[0].buffer;
  // Only then is what the second step reads the first one's result.
  const bool is_whole_result =
      editor.writers(ours.buffer).size() == 1 &&
      std::ranges::count(first.outputs, ours.buffer, &Operand::buffer) == 1;
  if (is_fed && !is_whole_result) return std::nullopt;
  const std::optional<AxisMap> map = AxisMap::between(ours, theirs);
  if (!map) return std::nullopt;

  const auto& desc = first.get<PointwiseDesc>();
  LoadedProgram joined_program{desc.program};
  for (const Operand& input : first.inputs)
    joined_program.inputs.push_back(input.seen_as(map->from_writer(input)));
  LoadedProgram rest{second.get<PointwiseDesc>().program};
  for (const Operand& input : second.inputs)
    rest.inputs.push_back(input.seen_as(map->from_reader(input)));
  joined_program.splice(
      rest, is_fed ? std::optional(ours.seen_as(map->from_reader(ours))) : std::nullopt);

  PointwiseDesc merged{joined_program.program, {static_cast<int>(desc.program.size()) - 1}};
  std::ranges::copy(desc.further_results, std::back_inserter(merged.further_results));
  Step step{merged,
            joined_program.inputs,
            {second.outputs[0].seen_as(map->from_reader(second.outputs[0]))},
            merged_origins(first.origins, second.origins)};
  for (const Operand& output : first.outputs)
    step.outputs.push_back(output.seen_as(map->from_writer(output)));
  const auto is_unsuitable = [&](const Operand& output) {
    return output.strides.empty() || output.strides.back() != 1 ||
           uses_buffer(step.inputs, output.buffer);
  };
  const bool keeps_rows = !step.outputs[0].shape.empty() &&
                          (step.outputs[0].shape.back() == second.outputs[0].shape.back() ||
                           step.outputs[0].shape.back() == first.outputs[0].shape.back());
  if (!joined_program.is_within_limits() || !keeps_rows ||
      std::ranges::any_of(step.outputs, is_unsuitable)) {
    return std::nullopt;
  }
  std::vector<Step> parts = first.outputs.size() > 1 ? first.unfused->parts : std::vector{first};
  parts.push_back(second);
  set_unfused_form(step, std::move(parts), editor.schedule, false);
  return step;
}

}  // namespace

void merge_pointwise_siblings(Schedule& schedule) {
  constexpr size_t most_results = 4;
  ScheduleEditor editor(schedule);
  for (size_t position = 1; position < editor.size(); ++position) {
    const Step& first = editor[position - 1];
    const Step& second = editor[position];
    const auto takes_part = [&](const Step& step) {
      return step.as<PointwiseDesc>() && can_have_more_results(step) &&
             editor.is_written_once(step.outputs[0].buffer);
    };
    if (!takes_part(first) || !takes_part(second) || first.outputs.size() >= most_results) continue;
    if (std::optional<Step> step = merged_steps(first, second, editor)) {
      editor.replace(position, *std::move(step));
      editor.remove(position - 1);
    }
  }
  editor.finish();
}

}  // namespace ingot
