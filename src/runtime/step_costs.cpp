#include "runtime/step_costs.h"

#include <algorithm>

namespace ingot {
namespace {

/// An element that is broadcast counts once.
int64_t bytes_of(const Operand& operand, const Buffer& buffer, const SymbolValues& symbols) {
  int64_t count = 1;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    if (operand.strides[axis] != 0) count *= operand.shape[axis].evaluate(symbols);
  }
  return std::min(count, buffer.elements.evaluate(symbols)) * int64_t(element_bytes(operand.type));
}

}  // namespace

void add_costs(StepTime& time, const Executable& executable, const SymbolValues& symbols) {
  const std::vector<Buffer>& buffers = executable.schedule.buffers;
  const Step& step = executable.schedule.steps[time.number];
  time.operations = step.desc->operations(step, symbols);
  const Kernel& kernel = *executable.variant_for(time.number, symbols).kernel;
  for (const PackedWeights& weights : kernel.all_weights()) time.bytes_moved += weights.bytes;
  for (const auto* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      time.bytes_moved += bytes_of(operand, buffers[operand.buffer], symbols);
    }
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Executable::Uses& uses = executable.uses[i];
    const bool is_alive = uses.first <= time.number && time.number <= uses.last;
    if (!is_alive || buffers[i].kind != Buffer::Kind::scratch) continue;
    time.bytes_in_use += buffers[i].elements.evaluate(symbols) * element_bytes(buffers[i].type);
  }
}

}  // namespace ingot
