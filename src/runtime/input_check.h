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

/// The size of an input in the engine, which is not that of the caller's array if that is
/// broadcast.
size_t input_bytes(const Value& input, const SymbolValues& symbols);
/// The copies that fill a dense array of `shape` by repeating the view along its axes of size 1.
std::vector<Copy> repeating_copies(const TensorView& view, const Ints& shape, void* to);

/// Throws, naming the node, if the sizes break one of the segment's requirements.
void check_requirements(const Executable::Segment& segment, const SymbolValues& symbols);

}  // namespace ingot
