// JPEG, PNG and Deflate, by way of stb_image.
#pragma once

#include "core/file.h"
#include "ingot/tensor.h"

namespace ingot {

bool is_jpeg(std::string_view bytes);
bool is_png(std::string_view bytes);

/// uint16 [height, width, 4]: red, green, blue and alpha, the way up that they are stored.
Tensor decode_pixels(std::string_view bytes);

/// `size` is that of the result.
SharedBytes inflate(std::string_view deflated, uint64_t size);

}  // namespace ingot
