#include "plan/schedule/program.h"

#include "core/text.h"

namespace ingot {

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
