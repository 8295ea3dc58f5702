// Removes copies around steps that take strides. Lowering adds one for a reshape that strides
// cannot express, though those that follow often undo it.
#include <algorithm>
#include "plan/lower/passes/epilogue_operands.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/steps/attention.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

constexpr size_t qkv_inputs = 3;

bool is_plain_copy(const Step& step) {
  const auto* desc = step.as<PointwiseDesc>();
  return desc != nullptr && is_move(desc->program) && step.inputs.size() == 1;
}

/// `operand` lies where one side of a copy does. This is where it lies on the other side, if its
/// own axes can say that and its rows stay aligned.
std::optional<Operand> carried_over(const Operand& operand, const Operand& side,
                                    const Operand& other_side) {
  const std::optional<AxisMap> map = AxisMap::between(operand, side);
  if (!map || side.type != other_side.type) return std::nullopt;
  const Strided moved = map->from_writer(other_side);
  Operand result = other_side.seen_as({operand.shape, operand.strides, moved.offset});
  size_t next = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.shape[axis] == 1) continue;
    if (moved.shape[next] != operand.shape[axis]) return std::nullopt;
    result.strides[axis] = moved.strides[next++];
    const bool now_repeats = result.strides[axis] == 0 && operand.strides[axis] != 0;
    if (now_repeats || !result.strides[axis].is_never_negative()) return std::nullopt;
  }
  return is_aligned(result) ? std::optional(result) : std::nullopt;
}

bool redirect_residual(Step& layer, size_t input, const Step& copy, const Backend& backend) {
  const std::optional<AxisMap> map = AxisMap::between(layer.inputs[input], copy.outputs[0]);
  ConvDesc desc = layer.conv();
  if (!map || desc.input_layouts.contains(input)) return false;
  const EpilogueOperands operands(layer, *map, backend);
  const Operand& source = copy.inputs[0];
  if (!operands.is_readable(source.type)) return false;
  layer.inputs[input] = operands.as_input(source.seen_as(map->from_writer(source)), input, desc);
  layer.desc = desc;
  return !scatters(desc) && (backend.generates_kernels() || !desc.has_layouts());
}

/// The step, reading the copy's source in place of its result.
std::optional<Step> reading_source(Step step, const Step& copy, const Backend& backend) {
  for (size_t input = 0; input < step.inputs.size(); ++input) {
    if (step.inputs[input].buffer != copy.outputs[0].buffer) continue;
    if (step.as<AttentionDesc>() && input < qkv_inputs) {
      const auto source = carried_over(step.inputs[input], copy.outputs[0], copy.inputs[0]);
      if (!source) return std::nullopt;
      step.inputs[input] = *source;
    } else if (input == 0 || !is_float_layer(step) ||
               !redirect_residual(step, input, copy, backend)) {
      return std::nullopt;
    }
  }
  return step;
}

bool bypass_for_readers(ScheduleEditor& editor, size_t position, const Backend& backend) {
  const Step& copy = editor[position];
  const int buffer = copy.outputs[0].buffer;
  if (!editor.is_internal(buffer) || editor.writers(buffer).size() > 1) return false;
  std::map<size_t, Step> readers;
  for (const size_t reader : editor.readers(buffer)) {
    std::optional<Step> step =
        editor[reader].unfused ? std::nullopt : reading_source(editor[reader], copy, backend);
    if (!step) return false;
    readers.emplace(reader, *std::move(step));
  }
  for (auto& [reader, step] : readers) editor.replace(reader, std::move(step));
  return true;
}

bool bypass_for_writer(ScheduleEditor& editor, size_t position) {
  const Operand& from = editor[position].inputs[0];
  const Operand& to = editor[position].outputs[0];
  if (!editor.is_internal(from.buffer) || editor.readers(from.buffer).size() > 1 ||
      editor.writers(from.buffer).size() > 1 || !editor.is_written_once(to.buffer) ||
      !editor.schedule.is_whole(from.seen_as(from.transposed(from.storage_order())))) {
    return false;
  }
  const size_t number = *editor.writers(from.buffer).begin();
  Step writer = editor[number];
  const auto* attention = writer.as<AttentionDesc>();
  if (attention == nullptr || attention->quantization || writer.unfused) return false;
  const std::optional<Operand> output = carried_over(writer.outputs[0], from, to);
  if (!output) return false;
  writer.outputs[0] = *output;
  editor.replace(number, std::move(writer));
  return true;
}

}  // namespace

void bypass_copies(Schedule& schedule, const Backend& backend) {
  ScheduleEditor editor(schedule);
  for (size_t position = 0; position < editor.size(); ++position) {
    if (!is_plain_copy(editor[position])) continue;
    if (bypass_for_readers(editor, position, backend) || bypass_for_writer(editor, position))
      editor.remove(position);
  }
  editor.finish();
}

}  // namespace ingot
