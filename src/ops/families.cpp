#include "ops/families.h"

#include <map>

namespace ingot {

const OperatorEntry* find_operator(const std::string& op_type) {
  static const auto registry = [] {
    std::map<std::string, OperatorEntry> entries;
    for (const auto family :
         {elementwise_operators, gather_operators, generator_operators, join_operators,
          matrix_operators, normalization_operators, reduction_operators, reshape_operators,
          view_operators, window_operators}) {
      for (const OperatorEntry& entry : family()) entries.emplace(entry.op_type, entry);
    }
    return entries;
  }();
  const auto found = registry.find(op_type);
  return found == registry.end() ? nullptr : &found->second;
}

}  // namespace ingot
