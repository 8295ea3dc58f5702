// What a step must do at the least, whichever tactic does it.
#pragma once

#include "ingot/engine.h"
#include "runtime/executable.h"

namespace ingot {

/// Fills in the operations, the bytes moved and the bytes in use.
void add_costs(StepTime& time, const Executable& executable, const SymbolValues& symbols);

}  // namespace ingot
