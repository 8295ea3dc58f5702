// The caller's own source of device memory.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace ingot {

/// Gives at least `bytes` of memory on the engine's device, aligned to 256 bytes, or null if there
/// is no room. It serves contexts' working memory and, on a GPU, the weights. Any thread that uses
/// the engine may call it.
using Allocator = std::function<std::shared_ptr<void>(size_t bytes)>;

}  // namespace ingot
