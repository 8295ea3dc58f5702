// Gives element-wise steps that do not depend on each other one launch. Even in a concurrent group,
// each further launch takes a microsecond.
#include <algorithm>

#include "plan/lower/passes/axis_map.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/steps/pointwise.h"
#include "plan/steps/scatter.h"

namespace ingot {
namespace {

/// The others have several tactics to choose from.
bool is_plain(const Step& step) {
  const auto* desc = step.as<PointwiseDesc>();
  if (desc == nullptr || product(step.outputs[0].shape) == 0) return false;
  const Shape& shape = step.outputs[0].shape;
  const auto gathers_elements = [](const Instruction& load) {
    return std::ranges::count(load.lookups, Dim(1), &Lookup::stride) > 0;
  };
  const auto is_transposed = [](const Operand& input) {
    return !has_contiguous_rows(input) && std::ranges::count(input.strides, Dim(0)) == 0;
  };
  return (shape.size() == 1 || shape.back().is_multiple_of(4)) &&
         std::ranges::none_of(step.inputs, is_transposed) &&
         std::ranges::none_of(desc->program, gathers_elements);
}

bool shares_a_buffer(const std::vector<Operand>& some, const std::vector<Operand>& others) {
  return std::ranges::any_of(some, [&](const Operand& operand) {
    return std::ranges::count(others, operand.buffer, &Operand::buffer) > 0;
  });
}

bool depend_on_each_other(const Step& a, const Step& b) {
  return shares_a_buffer(a.outputs, b.inputs) || shares_a_buffer(a.inputs, b.outputs) ||
         shares_a_buffer(a.outputs, b.outputs);
}

/// The step that computes the scatter's updates for it alone, if that can take its place.
std::optional<size_t> source_of_updates(const ScheduleEditor& editor, size_t position) {
  const int buffer = editor[position].inputs[0].buffer;
  if (!editor.is_internal(buffer) || editor.readers(buffer).size() > 1 ||
      editor.writers(buffer).size() > 1) {
    return std::nullopt;
  }
  const size_t source = *editor.writers(buffer).begin();
  const Step& step = editor[source];
  if (!is_plain(step) || step.outputs.size() > 1 ||
      product(step.outputs[0].shape) != product(editor[position].inputs[0].shape)) {
    return std::nullopt;
  }
  for (size_t between = source + 1; between <= position; ++between) {
    if (editor.exists(between) && shares_a_buffer(editor[between].outputs, step.inputs)) {
      return std::nullopt;
    }
  }
  return source;
}

/// `updates` has the output's shape.
Step with_placement(LoadedProgram updates, const Operand& indices, const Operand& output,
                    const ScatterDesc& scatter) {
  PointwiseDesc desc{updates.program};
  desc.placement = {static_cast<int>(updates.inputs.size()), scatter.sizes[0], scatter.strides[0]};
  updates.inputs.push_back(indices);
  return {desc, updates.inputs, {output}};
}

/// Makes an element-wise step of a scatter of whole rows, and of the step that gives them.
void place_rows(ScheduleEditor& editor, size_t position) {
  const Step& scatter = editor[position];
  const auto* desc = scatter.as<ScatterDesc>();
  if (desc == nullptr || desc->reduction || desc->sizes.size() != 1) return;
  const Operand& updates = scatter.inputs[0];
  const Operand& indices = scatter.inputs[1];
  const Operand& output = scatter.outputs[0];
  if (!fits_in_float(updates.type)) return;
  const auto has_whole_rows = [](const Step& step) {
    return is_plain(step) && step.inputs.back().strides.back() == 0 &&
           step.outputs[0].strides.back() == 1;
  };
  const std::optional<size_t> source = source_of_updates(editor, position);
  if (const auto map =
          source ? AxisMap::between(updates, editor[*source].outputs[0]) : std::nullopt) {
    LoadedProgram computed{editor[*source].get<PointwiseDesc>().program};
    for (const Operand& input : editor[*source].inputs) {
      computed.inputs.push_back(input.seen_as(map->from_writer(input)));
    }
    const Operand written = output.seen_as(map->from_reader(output));
    Step fused =
        with_placement(computed, indices.seen_as(map->from_reader(indices)), written, *desc);
    if (!written.shape.empty() && has_whole_rows(fused)) {
      fused.origins = merged_origins(scatter.origins, editor[*source].origins);
      editor.replace(position, std::move(fused));
      editor.remove(*source);
      return;
    }
  }
  const Program load{{.kind = Instruction::Kind::load, .type = updates.type}};
  Step placed = with_placement({load, {updates}}, indices, output, *desc);
  placed.origins = scatter.origins;
  if (has_whole_rows(placed)) editor.replace(position, std::move(placed));
}

/// The batch takes the place of its last part.
void merge(ScheduleEditor& editor, std::span<const size_t> positions) {
  if (positions.size() < 2) return;
  PointwiseBatchDesc desc;
  for (const size_t position : positions) desc.parts.push_back(editor[position]);
  Step batch{desc};
  for (const Step& part : desc.parts) {
    batch.inputs = joined(batch.inputs, part.inputs);
    batch.outputs = joined(batch.outputs, part.outputs);
    batch.origins = merged_origins(batch.origins, part.origins);
  }
  for (const size_t position : positions.first(positions.size() - 1)) editor.remove(position);
  editor.replace(positions.back(), std::move(batch));
}

}  // namespace

void batch_pointwise_steps(Schedule& schedule) {
  constexpr size_t most_parts = 4;
  ScheduleEditor editor(schedule);
  for (size_t position = 0; position < editor.size(); ++position) place_rows(editor, position);
  std::vector<size_t> parts;
  for (size_t position = 0; position < editor.size(); ++position) {
    if (!editor.exists(position)) continue;
    const Step& step = editor[position];
    const auto is_needed = [&](size_t part) { return depend_on_each_other(editor[part], step); };
    // The copies of a KV cache lie between the steps that write its new rows.
    const bool can_be_passed = is_plain(step) || kind_of(step) == "copy";
    if (!can_be_passed || parts.size() == most_parts || std::ranges::any_of(parts, is_needed)) {
      merge(editor, parts);
      parts.clear();
    }
    if (is_plain(step)) parts.push_back(position);
  }
  merge(editor, parts);
  editor.finish();
}

}  // namespace ingot
