// Loads through indices, as Gather and its relatives need them.
#pragma once

#include "cpu/elementwise/interpreter.h"

namespace ingot::cpu {

/// Runs a `load` that has lookups over a tile. Returns false if an index is out of range.
bool load_by_index(const Kernels& kernels, const Instruction& instruction,
                   const Interpreter::Tile& tile, const View2d& to);

}  // namespace ingot::cpu
