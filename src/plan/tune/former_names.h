// Reads the names that earlier releases gave their tactics, in engines and in exported timings.
#pragma once

#include "plan/backend.h"

namespace ingot {

/// The offered tactic that a stored name stands for, or null if there is none any more.
const Tactic* find_stored_tactic(std::span<const Tactic> offered, const std::string& stored_name);

}  // namespace ingot
