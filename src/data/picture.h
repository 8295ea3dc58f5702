// JPEG and PNG files, the right way up.
#pragma once

#include <string_view>

#include "ingot/tensor.h"

namespace ingot {

class Picture {
 public:
  static constexpr int channels = 4;
  static constexpr double white = 65535;

  /// Decodes a file, and turns it as its EXIF orientation says.
  explicit Picture(std::string_view bytes);

  int64_t width() const { return width_; }
  int64_t height() const { return height_; }
  /// Red, green, blue and alpha.
  const uint16_t* pixel(int64_t row, int64_t column) const {
    return pixels_.data<uint16_t>() + channels * (first_ + row * row_step_ + column * column_step_);
  }

 private:
  Tensor pixels_;
  int64_t height_;
  int64_t width_;
  int64_t first_ = 0;
  int64_t row_step_;
  int64_t column_step_ = 1;
};

}  // namespace ingot
