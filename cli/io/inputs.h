// The inputs of `ingot run` and `ingot bench`.
#pragma once

#include "commands/arguments.h"

namespace ingot::cli {

using Tensors = std::map<std::string, Tensor>;

/// Reads the files that --input names. If there are none, it makes up every input, and says so.
Tensors gather_inputs(const Engine& engine, const Arguments& arguments);
Inputs views_of(const Tensors& tensors);

}  // namespace ingot::cli
