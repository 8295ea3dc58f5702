// Brings what an earlier release stored in an engine up to date, in memory.
#pragma once

#include "runtime/engine_file.h"

namespace ingot {

/// Release 0.1.0 names the steps of one plan only, and in the description. This gives those names
/// to each plan that has the same steps.
void identify_steps(EngineIndex& index);

}  // namespace ingot
