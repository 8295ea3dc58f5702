#include "plan/lower/passes/schedule_editor.h"

#include <algorithm>

#include "plan/steps/host.h"

namespace ingot {

ScheduleEditor::ScheduleEditor(Schedule& edited)
    : schedule(edited), uses_(edited.buffers.size()), is_removed_(edited.steps.size()) {
  int segment = 0;
  for (size_t position = 0; position < size(); ++position) {
    const Step& step = schedule.steps[position];
    note_uses(position);
    segments_.push_back(segment);
    if (step.as<ShapeReadbackDesc>() || step.as<CallDesc>()) ++segment;
  }
  for (const Operand& output : schedule.outputs) uses_[output.buffer].is_output = true;
}

bool ScheduleEditor::is_internal(int buffer) const {
  const Uses& uses = uses_[buffer];
  if (schedule.buffers[buffer].kind != Buffer::Kind::scratch || uses.is_output ||
      uses.readers.empty() || uses.writers.empty()) {
    return false;
  }
  const auto is_near_kernel = [&](size_t position) {
    return !schedule.steps[position].is_on_host() &&
           in_one_segment(position, *uses.writers.begin());
  };
  return std::ranges::all_of(uses.readers, is_near_kernel) &&
         std::ranges::all_of(uses.writers, is_near_kernel);
}

bool ScheduleEditor::is_written_once(int buffer) const {
  std::optional<bool>& answer = uses_[buffer].is_written_once;
  if (answer) return *answer;
  Dim written = 0;
  for (const size_t writer : writers(buffer)) {
    for (const Operand& output : schedule.steps[writer].outputs) {
      if (output.buffer == buffer) written = written + product(output.shape);
    }
  }
  return answer.emplace(written == schedule.buffers[buffer].elements);
}

int ScheduleEditor::add_buffer(Buffer buffer) {
  schedule.buffers.push_back(std::move(buffer));
  uses_.emplace_back();
  return static_cast<int>(uses_.size()) - 1;
}

void ScheduleEditor::replace(size_t position, Step step) {
  forget_uses(position);
  schedule.steps[position] = std::move(step);
  note_uses(position);
}

void ScheduleEditor::remove(size_t position) {
  forget_uses(position);
  is_removed_[position] = true;
}

void ScheduleEditor::finish() {
  std::vector<Step> kept;
  for (size_t position = 0; position < size(); ++position) {
    if (exists(position)) kept.push_back(std::move(schedule.steps[position]));
  }
  schedule.steps = std::move(kept);
}

void ScheduleEditor::note_uses(size_t position) {
  const Step& step = schedule.steps[position];
  for (const Operand& input : step.inputs) uses_[input.buffer].readers.insert(position);
  for (const Operand& output : step.outputs) uses_[output.buffer].writers.insert(position);
}

void ScheduleEditor::forget_uses(size_t position) {
  const Step& step = schedule.steps[position];
  for (const Operand& input : step.inputs) uses_[input.buffer].readers.erase(position);
  for (const Operand& output : step.outputs) uses_[output.buffer].writers.erase(position);
}

double usual_count(const Shape& shape) {
  // Many models halve their sizes five times.
  constexpr int64_t usual_size = 64;
  const SymbolValues symbols(symbols_needed(shape), usual_size);
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(size.evaluate(symbols));
  return count;
}

std::vector<Origin> merged_origins(std::vector<Origin> first, const std::vector<Origin>& second) {
  for (const Origin& origin : second) {
    if (std::ranges::count(first, origin.name, &Origin::name) == 0) first.push_back(origin);
  }
  return first;
}

}  // namespace ingot
