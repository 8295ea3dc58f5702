#pragma once

#include <filesystem>

namespace ingot {

/// Loads the shared library at `path` for good, and returns its symbol `name`, or null if it has
/// none. Throws if it cannot be loaded.
void* load_symbol(const std::filesystem::path& path, const char* name);

}  // namespace ingot
