#include "ops/families.h"

#include <map>

namespace ingot {
namespace {

const std::map<std::string, OperatorEntry>& registry() {
  static const auto table = [] {
    const OperatorTable families[] = {
        check_operators(),         control_operators(),          elementwise_operators(),
        fourier_operators(),       gather_operators(),           generator_operators(),
        join_operators(),          linear_attention_operators(), matrix_operators(),
        normalization_operators(), packing_operators(),          plugin_operators(),
        quantization_operators(),  random_operators(),           rare_operators(),
        recurrent_operators(),     reduction_operators(),        reshape_operators(),
        resize_operators(),        sampling_operators(),         scatter_operators(),
        selection_operators(),     sequence_operators(),         view_operators(),
        window_operators(),
    };
    std::map<std::string, OperatorEntry> entries;
    for (const OperatorTable& family : families) {
      for (const OperatorEntry& entry : family) entries.emplace(entry.op_type, entry);
    }
    return entries;
  }();
  return table;
}

}  // namespace

const OperatorEntry* find_operator(const std::string& op_type) {
  const auto found = registry().find(op_type);
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, entry] : registry()) names.push_back(name);
  return names;
}

}  // namespace ingot
