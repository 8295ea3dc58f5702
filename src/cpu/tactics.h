// The CPU back end's table of tactics, to which each source file adds its own.
#pragma once

#include "core/registry.h"
#include "cpu/device/machine.h"

namespace ingot::cpu {

struct TacticFamily {
  std::type_index key;
  /// Best first, and none for a step that is another family's. No two families may share a step.
  std::function<std::vector<Tactic>(const StepContext&, const SymbolValues&)> tactics;
  std::function<std::unique_ptr<Kernel>(const StepContext&, const std::string& tactic, WeightPool&)>
      make;
};

inline const TacticFamily& family_of(const StepContext& context) {
  const Step& step = context.step;
  for (const TacticFamily& family : Registered<TacticFamily>::all()) {
    if (family.key != step.desc->table_key()) continue;
    if (!family.tactics(context, step.any_sizes()).empty()) return family;
  }
  fail("{}: the CPU has no kernel for its {} step", step.origins.front(), kind_of(step));
}

/// `Key` is a kind of step, or the operator of a `NodeDesc`.
template <class Key>
TacticFamily tactics_for(decltype(TacticFamily::tactics) tactics,
                         decltype(TacticFamily::make) make) {
  return {typeid(Key), std::move(tactics), std::move(make)};
}

inline std::vector<Tactic> only_tactic(const StepContext& /*context*/,
                                       const SymbolValues& /*symbols*/) {
  return {{"vector"}};
}

/// A family of one tactic, whose kernel `make` gives.
template <class Key>
TacticFamily kernel_for(std::unique_ptr<Kernel> (*make)(const StepContext&)) {
  return tactics_for<Key>(only_tactic, [make](const StepContext& context, const std::string&,
                                              WeightPool&) { return make(context); });
}

/// For a kernel that is constructed from the context alone.
template <class K>
std::unique_ptr<Kernel> make_kernel(const StepContext& context) {
  return std::make_unique<K>(context);
}

}  // namespace ingot::cpu
