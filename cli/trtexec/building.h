// From trtexec's flags to an engine and its inputs.
#pragma once

#include "io/inputs.h"
#include "trtexec/flags.h"

namespace ingot::cli::trtexec {

Engine build_or_load(const Flags& flags);
/// Those of --loadInputs, and random ones for the rest.
Tensors make_inputs(const Engine& engine, const Flags& flags);

}  // namespace ingot::cli::trtexec
