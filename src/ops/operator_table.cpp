// Finds operators by name among those that the source files have registered.
#include <map>

#include "ops/operator.h"

namespace ingot {
namespace {

const std::map<std::string, OperatorEntry>& operators_by_name() {
  static const auto table = [] {
    std::map<std::string, OperatorEntry> entries;
    for (const OperatorEntry& entry : Registered<OperatorEntry>::all()) {
      entries.emplace(entry.op_type, entry);
    }
    return entries;
  }();
  return table;
}

}  // namespace

const OperatorEntry* find_operator(const std::string& op_type) {
  const auto found = operators_by_name().find(op_type);
  return found == operators_by_name().end() ? nullptr : &found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : operators_by_name()) names.push_back(name);
  return names;
}

}  // namespace ingot
