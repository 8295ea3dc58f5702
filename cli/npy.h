// NumPy's file format for one array.
#pragma once

#include <filesystem>
#include <string>

#include "ingot/ingot.h"

namespace ingot::cli {

/// Reads versions 1 to 3, in either byte order and either axis order.
Tensor read_npy(const std::filesystem::path& path);
/// What comes before the tensor's elements in a file.
std::string npy_header(const Tensor& tensor);

}  // namespace ingot::cli
