#include "plan/tune/timing.h"

#include "core/text.h"

namespace ingot {

std::string Timing::to_line() const {
  return join({tactic, fallback, join(dropped, " "), key}, "\t");
}

std::optional<Timing> Timing::from_line(std::string_view line) {
  const std::vector<std::string> fields = split(line, '\t');
  if (fields.size() != 4 || fields[0].empty() || fields[3].empty()) return std::nullopt;
  return Timing{fields[3], fields[0], fields[1], split(fields[2], ' ')};
}

}  // namespace ingot
