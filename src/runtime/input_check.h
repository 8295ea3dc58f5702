// Checks a run's inputs, and reads the dynamic sizes off them.
#pragma once

#include "ingot/engine.h"
#include "runtime/executable.h"

namespace ingot {

/// Checks names, types, shapes and buffers, and writes the values of the inputs' symbols.
void check_inputs(const Executable& executable, const Inputs& inputs, SymbolValues& symbols);

/// Checks names and shapes alone, and returns the values of the inputs' symbols.
SymbolValues check_input_shapes(const Executable& executable, const NamedShapes& shapes);
/// Sizes that need further symbols are -1.
NamedShapes output_shapes_of(const Executable& executable, const SymbolValues& symbols);

/// Throws, naming the node, if the sizes break one of the segment's requirements.
void check_requirements(const Executable::Segment& segment, const SymbolValues& symbols);

}  // namespace ingot
