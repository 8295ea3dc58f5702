// The stand-in for TensorRT's trtexec command.
#pragma once

#include <string>
#include <vector>

namespace ingot::cli::trtexec {

/// Does what TensorRT's trtexec does with these flags, and returns the exit status.
int run(const std::vector<std::string>& words);

}  // namespace ingot::cli::trtexec
