// Enforces the limits of `ingot/limits.h`.
#pragma once

#include <string_view>

#include "ingot/limits.h"

namespace ingot {

/// Throws if `amount` is past the limit. `subject` is what it counts, as in "a tensor's axes".
void check_limit(int64_t Limits::* limit, int64_t amount, std::string_view subject);

}  // namespace ingot
