// NumPy's archive of named arrays: a ZIP file of .npy files.
#pragma once

#include <filesystem>

#include "ingot/ingot.h"

namespace ingot::cli {

/// Replaces `path` atomically.
void write_npz(const std::filesystem::path& path, const Outputs& arrays);

}  // namespace ingot::cli
