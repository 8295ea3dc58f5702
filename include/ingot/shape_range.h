// The range of shapes of a dynamic input.
#pragma once

#include <cstdint>
#include <vector>

namespace ingot {

/// The shapes that an input may take, and the one to tune for.
struct ShapeRange {
  std::vector<int64_t> min;
  std::vector<int64_t> opt;
  std::vector<int64_t> max;

  static ShapeRange fixed(const std::vector<int64_t>& shape) { return {shape, shape, shape}; }
};

}  // namespace ingot
