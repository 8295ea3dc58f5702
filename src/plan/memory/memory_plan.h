// Places buffers in one arena, by their lifetimes.
#pragma once

#include <cstdint>
#include <vector>

namespace ingot {

/// A block that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t bytes;
  int first;
  int last;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;
  int64_t total_bytes = 0;
};

/// Places blocks so that those in use at the same time never overlap.
MemoryPlan plan_memory(const std::vector<Lifetime>& blocks, int64_t alignment);

}  // namespace ingot
