// NumPy's file format for one array.
#pragma once

#include <filesystem>
#include <string>

#include "ingot/ingot.h"

namespace ingot::cli {

/// Reads versions 1 to 3, in either byte order and either axis order. A file does not tell the
/// types of 8 bits or fewer apart, so opaque bytes are read as `expected` if that is one of them.
Tensor read_npy(const std::filesystem::path& path, DataType expected = DataType::undefined);
/// What comes before the tensor's elements in a file.
std::string npy_header(const Tensor& tensor);

}  // namespace ingot::cli
