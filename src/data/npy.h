// NumPy's file format for one array.
#pragma once

#include <string>
#include <string_view>

#include "ingot/tensor.h"

namespace ingot {

bool is_npy(std::string_view bytes);
/// Reads versions 1 to 3, in either byte order and either axis order. A file does not tell the
/// types of 8 bits or fewer apart, so opaque bytes are read as `expected` if that is one of them.
Tensor parse_npy(std::string_view bytes, DataType expected);
/// As above, but the elements may stay in `bytes`, unaligned, where they are only good for copying.
Tensor view_npy(std::string_view bytes, DataType expected);
/// What comes before the tensor's elements in a file.
std::string npy_header(const Tensor& tensor);

}  // namespace ingot
