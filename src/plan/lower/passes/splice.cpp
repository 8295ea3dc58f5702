#include "plan/lower/passes/splice.h"

#include <algorithm>

#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

using Kind = Instruction::Kind;

int cost_of(ScalarOp op) {
  using enum ScalarOp;
  constexpr ScalarOp cheap[] = {
      abs,         add,        cast, equal, greater, greater_equal, less, less_equal, logical_and,
      logical_not, logical_or, max,  min,   mul,     neg,           relu, sub,        where};
  constexpr int transcendental_cost = 8;
  return std::ranges::count(cheap, op) > 0 ? 1 : transcendental_cost;
}

}  // namespace

void LoadedProgram::splice(const LoadedProgram& next, const std::optional<Operand>& fed) {
  const int result = static_cast<int>(program.size()) - 1;
  const auto add_input = [&](int input) {
    inputs.push_back(next.inputs[input]);
    return static_cast<int>(inputs.size()) - 1;
  };
  std::vector<int> positions;
  for (Instruction instruction : next.program) {
    if (instruction.kind == Kind::load && instruction.lookups.empty()) {
      const Operand& operand = next.inputs[instruction.input];
      const auto twin = std::ranges::find_if(program, [&](const Instruction& earlier) {
        return earlier.kind == Kind::load && earlier.lookups.empty() &&
               inputs[earlier.input] == operand;
      });
      // The last instruction gives the result, so it cannot be left to an earlier one.
      const bool can_reuse = twin != program.end() && next.program.size() > 1;
      if (operand == fed || can_reuse) {
        positions.push_back(operand == fed ? result : static_cast<int>(twin - program.begin()));
        continue;
      }
    }
    if (instruction.kind == Kind::load) instruction.input = add_input(instruction.input);
    for (Lookup& lookup : instruction.lookups) lookup.index_input = add_input(lookup.index_input);
    for (int i = 0; instruction.kind == Kind::apply && i < operand_count(instruction.function.op);
         ++i) {
      instruction.arguments[i] = positions[instruction.arguments[i]];
    }
    positions.push_back(static_cast<int>(program.size()));
    program.push_back(std::move(instruction));
  }
}

bool LoadedProgram::is_within_limits() const {
  constexpr size_t most_instructions = 96;
  constexpr size_t most_inputs = 24;
  return program.size() <= most_instructions && inputs.size() <= most_inputs;
}

bool looks_up_in(const Step& pointwise, int buffer) {
  const auto gathers_from_it = [&](const Instruction& instruction) {
    return !instruction.lookups.empty() && pointwise.inputs[instruction.input].buffer == buffer;
  };
  return std::ranges::any_of(pointwise.get<PointwiseDesc>().program, gathers_from_it) ||
         takes_indices_from(pointwise, buffer);
}

bool takes_indices_from(const Step& pointwise, int buffer) {
  for (const Instruction& instruction : pointwise.get<PointwiseDesc>().program) {
    for (const Lookup& lookup : instruction.lookups) {
      if (pointwise.inputs[lookup.index_input].buffer == buffer) return true;
    }
  }
  return false;
}

bool is_move(const Program& program) { return program.size() == 1; }

int arithmetic_cost(const Program& program) {
  int cost = 0;
  for (const Instruction& instruction : program) {
    if (instruction.kind == Kind::apply) cost += cost_of(instruction.function.op);
  }
  return cost;
}

bool has_contiguous_rows(const Operand& operand) {
  return operand.strides.back() == 0 || operand.strides.back() == 1;
}

}  // namespace ingot
