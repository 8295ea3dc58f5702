// Removes copies by letting any kind of step write where the copy would have.
#include <algorithm>

#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/schedule/unfused_form.h"
#include "plan/steps/plugin.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

/// Vectors of bytes are the longest, in elements.
constexpr int64_t widest_vector = 16;

/// A cast between the type that is stored and FP32 does nothing, once both are stored alike.
bool keeps_values(const Program& program, DataType stored) {
  return std::all_of(program.begin() + 1, program.end(), [&](const Instruction& instruction) {
    return fits_in_float(stored) && instruction.casts_to_float32_or(stored);
  });
}

bool can_be_bypassed(const ScheduleEditor& editor, size_t position) {
  const Step& copy = editor[position];
  const auto* desc = copy.as<PointwiseDesc>();
  if (desc == nullptr || copy.inputs.size() != 1 ||
      !keeps_values(desc->program, copy.inputs[0].type))
    return false;
  const Operand& from = copy.inputs[0];
  const Operand& to = copy.outputs[0];
  if (from.type != to.type || !editor.schedule.is_whole(from) || !to.is_dense() ||
      !to.offset.is_multiple_of(widest_vector) || !editor.is_internal(from.buffer) ||
      !editor.is_written_once(to.buffer) || !editor.is_written_once(from.buffer)) {
    return false;
  }
  // Plugins are promised buffers of their own.
  const auto is_plugin = [&](size_t step) { return editor[step].as<PluginDesc>() != nullptr; };
  return std::ranges::none_of(editor.readers(from.buffer), is_plugin) &&
         std::ranges::none_of(editor.writers(from.buffer), is_plugin);
}

/// With the start of `buffer` moved to the start of `place`.
Step relocated(Step step, int buffer, const Operand& place) {
  for (auto* operands : {&step.inputs, &step.outputs}) {
    for (Operand& operand : *operands) {
      if (operand.buffer != buffer) continue;
      operand.buffer = place.buffer;
      operand.offset = operand.offset + place.offset;
    }
  }
  if (step.unfused) {
    UnfusedForm form = *step.unfused;
    for (Step& part : form.parts) part = relocated(part, buffer, place);
    step.unfused = std::make_shared<const UnfusedForm>(std::move(form));
  }
  return step;
}

}  // namespace

void write_in_place(Schedule& schedule) {
  ScheduleEditor editor(schedule);
  for (size_t position = 0; position < editor.size(); ++position) {
    if (!can_be_bypassed(editor, position)) continue;
    const int buffer = editor[position].inputs[0].buffer;
    const Operand place = editor[position].outputs[0];
    editor.remove(position);
    std::set<size_t> users = editor.readers(buffer);
    users.insert(editor.writers(buffer).begin(), editor.writers(buffer).end());
    for (const size_t user : users) editor.replace(user, relocated(editor[user], buffer, place));
  }
  editor.finish();
}

}  // namespace ingot
