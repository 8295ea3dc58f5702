// The tactics that run a fused step as the steps that it was made of, on any back end.
//
// In "unfused(T)", each part that has the tactic T takes it, and the others take their usual one.
#pragma once

#include "plan/backend.h"

namespace ingot {

bool is_unfused(std::string_view tactic);

/// `own` with the unfused tactics added. The first and the last stay what they are.
std::vector<Tactic> with_unfused_tactics(std::vector<Tactic> own, const Backend& backend,
                                         const Step& step, const SymbolValues& symbols);
/// With a request for each part in place of each unfused tactic.
std::vector<KernelRequest> with_parts_requested(std::span<const KernelRequest> requests,
                                                const Backend& backend);
std::unique_ptr<Kernel> make_unfused_kernel(Backend& backend, const Step& step,
                                            const std::string& tactic, WeightPool& weights);
/// Runs the links of a step with a `FusedDesc`, each by its own tactic, to time them against it.
std::unique_ptr<Kernel> make_apart_kernel(Backend& backend, const Step& fused,
                                          std::span<const std::string> tactics);

}  // namespace ingot
