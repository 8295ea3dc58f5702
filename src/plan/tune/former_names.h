// Reads the names that earlier releases gave their tactics, in engines and in exported timings.
#pragma once

#include "plan/backend.h"

namespace ingot {

/// The offered tactic that a stored name stands for, or null if there is none any more.
const Tactic* find_stored_tactic(std::span<const Tactic> offered, const std::string& stored_name);

/// Whether the stored name was the general kernel for a kind of step, whose place a family of
/// tactics has taken. Any that the cost model picks from those is its successor.
bool has_successors(const std::string& stored_name, const std::string& step_kind);

}  // namespace ingot
