#include "plan/memory/memory_plan.h"

#include <algorithm>
#include <map>

#include "core/numbers.h"

namespace ingot {

// First fit in order of birth: it keeps reusing the low addresses, which are the ones in cache.
MemoryPlan plan_memory(const std::vector<Lifetime>& blocks, int64_t alignment) {
  Ints by_birth = first_integers(blocks.size());
  std::ranges::stable_sort(by_birth, {}, [&](int64_t block) { return blocks[block].first; });

  struct Occupied {
    int64_t end;
    int last;
  };
  std::map<int64_t, Occupied> live;
  MemoryPlan plan{std::vector<int64_t>(blocks.size())};
  for (const int64_t index : by_birth) {
    const Lifetime& block = blocks[index];
    const int64_t bytes = checked_add(block.bytes, alignment - 1) / alignment * alignment;
    if (bytes == 0) continue;
    std::erase_if(live, [&](const auto& entry) { return entry.second.last < block.first; });
    int64_t offset = 0;
    for (const auto& [start, occupied] : live) {
      if (start - offset >= bytes) break;
      offset = occupied.end;
    }
    const int64_t end = checked_add(offset, bytes);
    live[offset] = {end, block.last};
    plan.offsets[index] = offset;
    plan.total_bytes = std::max(plan.total_bytes, end);
  }
  return plan;
}

}  // namespace ingot
