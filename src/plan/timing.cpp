#include "plan/timing.h"

#include "core/text.h"

namespace ingot {
namespace {

std::vector<std::string> split(std::string_view line, char separator) {
  std::vector<std::string> parts(line.empty() ? 0 : 1);
  for (const char character : line) {
    if (character == separator) {
      parts.emplace_back();
    } else {
      parts.back() += character;
    }
  }
  return parts;
}

}  // namespace

std::string Timing::to_line() const {
  return join({tactic, fallback, join(dropped, " "), key}, "\t");
}

std::optional<Timing> Timing::from_line(std::string_view line) {
  const std::vector<std::string> fields = split(line, '\t');
  if (fields.size() != 4 || fields[0].empty() || fields[3].empty()) return std::nullopt;
  return Timing{fields[3], fields[0], fields[1], split(fields[2], ' ')};
}

}  // namespace ingot
