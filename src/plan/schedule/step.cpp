#include "plan/schedule/step.h"

#include <algorithm>

namespace ingot {

bool is_aligned(const Operand& operand) {
  if (operand.shape.back() != 1 && operand.strides.back() != 1) return false;
  for (size_t axis = 0; axis + 1 < operand.shape.size(); ++axis) {
    if (operand.shape[axis] == 1) continue;
    if (!operand.strides[axis].is_multiple_of(vector_elements)) return false;
  }
  return operand.offset.is_multiple_of(vector_elements);
}

int64_t Step::problem_size(const SymbolValues& symbols) const {
  return product(evaluate(outputs.front().shape, symbols));
}

std::vector<int> count_readers(const Schedule& schedule) {
  std::vector<int> readers(schedule.buffers.size());
  for (const Operand& output : schedule.outputs) ++readers[output.buffer];
  for (const Step& step : schedule.steps) {
    for (const Operand& input : step.inputs) ++readers[input.buffer];
  }
  return readers;
}

void Step::expect_dense(const Operand& operand, size_t rank) const {
  if (operand.shape.size() == rank && operand.is_dense()) return;
  fail("{}: a fault in Ingot: its {} step wants {} dense axes, but got {} with the strides {}",
       origins.front(), desc->name(), rank, operand.shape, operand.strides);
}

SymbolValues Step::any_sizes() const {
  int needed = 0;
  for (const auto* operands : {&inputs, &outputs}) {
    for (const Operand& operand : *operands) {
      needed = std::max({needed, symbols_needed(operand.shape), symbols_needed(operand.strides)});
    }
  }
  return SymbolValues(needed, 1);
}

std::string kind_of(const Step& step) { return step.desc->name(); }

std::string summary_of(const Step& step) {
  if (const auto own = step.desc->summary(step)) return *own;
  const std::vector<Operand>& shown = step.outputs.empty() ? step.inputs : step.outputs;
  const std::string parameters = step.desc->parameters(step);
  return text("{} {}{}{}", shown.front().type, shown.front().shape, parameters.empty() ? "" : ": ",
              parameters);
}

std::string signature_of(const Step& step, const SymbolValues& symbols) {
  std::string signature = kind_of(step) + " " + step.desc->parameters(step);
  for (const auto* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      signature += text("; {} {} by {}", operand.type, evaluate(operand.shape, symbols),
                        evaluate(operand.strides, symbols));
    }
  }
  return signature;
}

}  // namespace ingot
