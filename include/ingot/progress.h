// The callback that follows a build, and may stop it.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace ingot {

/// Told how far a build has come. Throwing from it stops the build.
using ProgressHandler = std::function<void(std::string_view phase, size_t done, size_t total)>;

}  // namespace ingot
