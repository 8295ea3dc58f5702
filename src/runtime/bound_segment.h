// Binds a run of steps to sizes and addresses, and caches the bindings.
#pragma once

#include <list>

#include "plan/memory/concurrent_groups.h"
#include "plan/memory/memory_plan.h"
#include "runtime/executable.h"

namespace ingot {

/// For memory that has been outgrown, and so may be again, as with a KV cache. On the host the
/// spare pages cost nothing until they are touched, while fresh ones cost a fault each.
inline size_t with_room_to_grow(size_t bytes, const Backend& backend) {
  return backend.uses_host_memory() ? bytes + bytes / 4 : bytes;
}

/// A segment with its sizes and addresses worked out, ready to launch again and again.
struct BoundSegment {
  SymbolValues symbols;
  /// By buffer: those of the caller and of earlier segments, then with this one's added.
  std::vector<void*> inherited;
  std::vector<void*> addresses;
  Memory shape_only;
  /// For each step that has anything to do.
  std::vector<Launch> launches;
  std::vector<int> steps;
  /// The same launches, joined wherever no host step lies between them. There is at least one.
  std::vector<FramedLaunch> joined;

  void* address_of(const Operand& operand) const;
  void launch(const Frame& frame) const;
};

/// One context's memory for one segment, and its most recently used bindings.
class SegmentCache {
 public:
  SegmentCache(const Executable& executable, const Executable::Segment& segment, Queue& queue)
      : executable_(executable), segment_(segment), queue_(queue) {}

  /// Allocates nothing for sizes and addresses that it has seen lately.
  const BoundSegment& bind(const SymbolValues& symbols, const std::vector<void*>& inherited);
  /// What `bind` needs at most for these sizes.
  size_t working_bytes(const SymbolValues& symbols) const;
  /// Null returns to memory of its own.
  void set_working_memory(void* memory, size_t bytes);

 private:
  /// The segment's scratch buffers, and then each step's workspace.
  struct Scratch {
    std::vector<int> buffers;
    MemoryPlan plan;
  };

  void place_shape_only_values(BoundSegment& bound);
  /// The steps that have anything to do, in the order of their launches.
  std::vector<GroupedStep> order_steps(const SymbolValues& symbols) const;
  /// By buffer, in concurrent groups.
  std::vector<Executable::Uses> uses_in(std::span<const GroupedStep> order) const;
  Scratch plan_scratch(const SymbolValues& symbols, const std::vector<void*>& inherited,
                       std::span<const GroupedStep> order) const;
  void reserve_arena(int64_t bytes);
  /// Returns the address of each step's workspace.
  std::vector<void*> place_scratch(BoundSegment& bound, std::span<const GroupedStep> order);
  PackedWeights first_weights(std::span<const GroupedStep> steps,
                              const SymbolValues& symbols) const;
  void bind_steps(BoundSegment& bound, std::span<const GroupedStep> order,
                  const std::vector<void*>& workspaces);
  const Kernel& kernel_for(int step, const SymbolValues& symbols) const;
  bool has_work(int step, const SymbolValues& symbols) const;

  const Executable& executable_;
  const Executable::Segment& segment_;
  Queue& queue_;
  Memory arena_;
  int64_t arena_bytes_ = 0;
  bool is_arena_borrowed_ = false;
  std::list<BoundSegment> recent_;
};

}  // namespace ingot
