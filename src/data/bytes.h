// Reading numbers from files that may be damaged.
#pragma once

#include <bit>
#include <string_view>

#include "core/text.h"

namespace ingot {

/// Throws if the part does not lie within `bytes`.
inline std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) fail("it is cut short or damaged");
  return bytes.substr(offset, count);
}

inline uint64_t number_at(std::string_view bytes, uint64_t offset, size_t width,
                          std::endian order = std::endian::little) {
  const std::string_view digits = part_of(bytes, offset, width);
  uint64_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number =
        number << 8 | static_cast<uint8_t>(digits[order == std::endian::big ? i : width - 1 - i]);
  }
  return number;
}

}  // namespace ingot
