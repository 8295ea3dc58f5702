// Stores in BF16 what passes between layers that compute in BF16.
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"

namespace ingot {

void store_in_bfloat(Schedule& schedule, const Backend& backend) {
  if (backend.coarsest_type() != DataType::bfloat16) return;
  const ScheduleEditor editor(schedule);
  std::vector<bool> narrows(schedule.buffers.size());
  for (int buffer = 0; buffer < std::ssize(narrows); ++buffer) {
    narrows[buffer] =
        schedule.buffers[buffer].type == DataType::float32 && editor.is_internal(buffer);
  }
  const auto for_each_operand = [&](const auto& visit) {
    for (Step& step : schedule.steps) {
      for (Operand& input : step.inputs) visit(step, input);
      for (Operand& output : step.outputs) visit(step, output);
    }
  };
  for_each_operand([&](const Step& step, const Operand& operand) {
    narrows[operand.buffer] =
        narrows[operand.buffer] && !step.unfused && backend.takes_bfloat(step, operand);
  });
  for_each_operand([&](const Step& /*step*/, Operand& operand) {
    if (!narrows[operand.buffer]) return;
    operand.type = schedule.buffers[operand.buffer].type = DataType::bfloat16;
  });
}

}  // namespace ingot
