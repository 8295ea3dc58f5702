#include <gtest/gtest.h>

#include <random>

#include "ingot/error.h"
#include "plan/memory/memory_plan.h"

namespace ingot {
namespace {

TEST(MemoryPlan, BlocksInUseTogetherNeverOverlap) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    std::vector<Lifetime> blocks(below(40));
    for (Lifetime& block : blocks) {
      const int first = below(20);
      block = {int64_t{below(4)} * below(300), first, first + below(6)};
    }
    const MemoryPlan plan = plan_memory(blocks, 64);
    for (size_t a = 0; a < blocks.size(); ++a) {
      const int64_t end = plan.offsets[a] + blocks[a].bytes;
      ASSERT_EQ(plan.offsets[a] % 64, 0);
      ASSERT_LE(end, plan.total_bytes);
      for (size_t b = 0; b < a; ++b) {
        const bool meet = blocks[a].first <= blocks[b].last && blocks[b].first <= blocks[a].last;
        const bool overlap = std::max(plan.offsets[a], plan.offsets[b]) <
                             std::min(end, plan.offsets[b] + blocks[b].bytes);
        ASSERT_FALSE(meet && overlap) << "blocks " << a << " and " << b;
      }
    }
  }
}

TEST(MemoryPlan, AChainNeedsTwoBlocks) {
  std::vector<Lifetime> blocks(50);
  for (int step = 0; step < 50; ++step) blocks[step] = {1000, step, step + 1};
  EXPECT_EQ(plan_memory(blocks, 64).total_bytes, 2 * 1024);
}

TEST(MemoryPlan, OverflowIsAnError) {
  const Lifetime huge{int64_t{1} << 62, 0, 0};
  EXPECT_THROW(plan_memory({huge, huge}, 64), Error);
}

}  // namespace
}  // namespace ingot
