// Inputs that stand in for samples, when the user has given none.
#pragma once

#include "quant/samples.h"

namespace ingot::quant {

/// Always the same ones: normal real numbers, any pixels, any token of a table, and otherwise ones,
/// as masks and lengths take. Throws where it is unsafe or too slow to run them on the CPU.
Sample made_up_inputs(const Graph& graph, const SymbolValues& sizes);

}  // namespace ingot::quant
