// A run at a shape that the context has seen must not allocate.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "support/small_model.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* counted_allocation(size_t bytes, size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, sizeof(void*)), bytes) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}

}  // namespace

// These replace the allocator for the whole test program. The other forms call them.
void* operator new(size_t bytes) { return counted_allocation(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return counted_allocation(bytes, static_cast<size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}

namespace ingot {
namespace {

TEST(Allocation, NoneAtAShapeThatWasSeen) {
  Context context = build_small_model({.device = "cpu", .threads = 2}).create_context();
  const Tensor small = small_model_input(1);
  const Tensor large = small_model_input(9);
  const Inputs turns[] = {{{"x", large.view()}}, {{"x", small.view()}}};
  const auto allocations_of_both = [&] {
    const int64_t before = allocations;
    for (const Inputs& inputs : turns) {
      context.set_inputs(inputs);
      context.enqueue();
      context.synchronize();
    }
    return allocations - before;
  };
  EXPECT_GT(allocations_of_both(), 0);
  EXPECT_EQ(allocations_of_both(), 0);
}

}  // namespace
}  // namespace ingot
