// Mutates protocol buffers without breaking their structure.
#pragma once

#include <random>
#include <string>

namespace ingot {

/// Changes, drops, repeats or swaps one field at any depth, and keeps the lengths around it true.
std::string mutated_message(std::string_view message, std::minstd_rand& chance);

}  // namespace ingot
