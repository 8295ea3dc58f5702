#include "plan/schedule/program.h"

#include "core/text.h"

#include <algorithm>

namespace ingot {

bool has_lookups(const Program& program) {
  return std::ranges::any_of(program, [](const Instruction& i) { return !i.lookups.empty(); });
}

std::string functions_of(const Program& program) {
  std::vector<std::string> names;
  for (const Instruction& instruction : program) {
    if (!instruction.lookups.empty()) names.emplace_back("gather");
    if (instruction.kind == Instruction::Kind::apply) {
      names.emplace_back(name_of(instruction.function.op));
    }
  }
  return join(names, " ");
}

}  // namespace ingot
