// Reads fields, and checks that their values make sense.
#pragma once

#include <cmath>

#include "ingot/plugin.h"

namespace ingot::plugin {

/// Counts of outputs, classes and pixels stay far from overflow below this.
constexpr int largest_count = 1 << 24;

inline int integer_field(const Fields& fields, const std::string& name, int least, int most,
                         std::optional<int64_t> fallback = std::nullopt) {
  const int64_t value =
      fallback ? fields.find<int64_t>(name).value_or(*fallback) : fields.get<int64_t>(name);
  require(value >= least && value <= most, "field \"" + name + "\" is " + std::to_string(value) +
                                               ", but must be from " + std::to_string(least) +
                                               " to " + std::to_string(most));
  return static_cast<int>(value);
}

inline bool flag_field(const Fields& fields, const std::string& name,
                       std::optional<int64_t> fallback = std::nullopt) {
  return integer_field(fields, name, 0, 1, fallback) == 1;
}

inline float real_field(const Fields& fields, const std::string& name,
                        std::optional<float> fallback = std::nullopt) {
  const float value =
      fallback ? fields.find<float>(name).value_or(*fallback) : fields.get<float>(name);
  require(!std::isnan(value), "field \"" + name + "\" is not a number");
  return value;
}

}  // namespace ingot::plugin
