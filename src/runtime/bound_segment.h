// Binds a run of steps to sizes and addresses, and caches the bindings.
#pragma once

#include <list>

#include "plan/memory/memory_plan.h"
#include "runtime/launch_order.h"

namespace ingot {

/// For memory that has been outgrown, and so may be again, as with a KV cache. On the host the
/// spare pages cost nothing until they are touched, while fresh ones cost a fault each. On a GPU
/// memory is scarce, but freeing it waits for all work.
inline size_t with_room_to_grow(size_t bytes, const Backend& backend) {
  constexpr size_t spare_on_device = 64 << 10;
  return bytes + (backend.uses_host_memory() ? bytes / 4 : spare_on_device);
}

/// The room that a binding has, and the symbols that each of its parts rests on.
struct Footprint {
  struct OfStep {
    void* workspace = nullptr;
    int64_t workspace_bytes = 0;
    SymbolSet symbols_read;
  };

  struct OfBuffer {
    int number;
    int64_t bytes;
    SymbolSet symbols_read;
  };

  /// Those that the binding has placed.
  std::vector<OfBuffer> buffers;
  std::vector<std::pair<int, SymbolSet>> shape_only;
  WorkerMemory worker_memory;
  /// For each launch.
  std::vector<OfStep> steps;
  /// The steps that were left out because their results are empty.
  std::vector<int> idle_steps;
};

/// A segment with its sizes and addresses worked out, ready to launch again and again.
struct BoundSegment {
  SymbolValues symbols;
  /// By buffer: those of the caller and of earlier segments, then with this one's added.
  std::vector<void*> inherited;
  std::vector<void*> addresses;
  Memory shape_only;
  /// For each step that has anything to do.
  std::vector<Launch> launches;
  std::vector<OrderedStep> steps;
  /// Counts how often each launch has been bound again. Empty where none ever is.
  std::vector<int64_t> revisions;
  /// The same launches, joined wherever no host step lies between them. There is at least one.
  std::vector<FramedLaunch> joined;
  Footprint footprint;

  void* address_of(const Operand& operand) const;
  void launch(const Frame& frame) const;
};

/// One context's memory for one segment, and its most recently used bindings.
class SegmentCache {
 public:
  /// It leaves out the steps that are marked in `skipped`, which may be empty.
  SegmentCache(const Executable& executable, const Executable::Segment& segment, Queue& queue,
               std::vector<bool> skipped = {});

  /// Allocates nothing for sizes and addresses that it has seen lately.
  const BoundSegment& bind(const SymbolValues& symbols, const std::vector<void*>& inherited);
  /// What `bind` needs at most for these sizes.
  size_t working_bytes(const SymbolValues& symbols) const;
  /// Null returns to memory of its own.
  void set_working_memory(void* memory, size_t bytes);
  /// Makes its launches call `Queue::mark_end_of_checks`. It drops the bindings that do not.
  void mark_end_of_checks();

 private:
  /// The segment's scratch buffers, then each step's workspace, and last the `WorkerMemory`.
  struct Scratch {
    std::vector<int> buffers;
    std::vector<Lifetime> blocks;
    int64_t worker_bytes = 0;
    MemoryPlan plan;
  };

  int64_t bytes_of(int buffer, const SymbolValues& symbols) const;
  /// With some to spare if bindings are updated in place.
  int64_t room_for(int64_t bytes) const;
  void place_shape_only_values(BoundSegment& bound);
  /// The steps that have anything to do, in the order of their launches.
  std::vector<OrderedStep> order_steps(const SymbolValues& symbols,
                                       const std::vector<void*>& inherited) const;
  /// By buffer, in concurrent groups.
  std::vector<Executable::Uses> uses_in(std::span<const OrderedStep> order) const;
  Scratch plan_scratch(const SymbolValues& symbols, const std::vector<void*>& inherited,
                       std::span<const OrderedStep> order) const;
  void reserve_arena(int64_t bytes);
  void place_scratch(BoundSegment& bound, std::span<const OrderedStep> order);
  static PackedWeights first_weights(std::span<const OrderedStep> steps);
  Launch bind_step(const BoundSegment& bound, size_t position);
  void join_launches(BoundSegment& bound);
  const Kernel& kernel_for(int step, const SymbolValues& symbols) const;
  bool has_work(int step, const SymbolValues& symbols) const;

  /// By step: those that are skipped, and the copies of caches that are updated in place.
  std::vector<bool> needless_steps(const std::vector<void*>& inherited) const;

  /// Fills in what the footprint of a new binding lacks after its steps are bound.
  void complete_footprint(BoundSegment& bound) const;
  /// The positions of the launches that must be bound again, unless a new binding is called for.
  std::optional<std::vector<size_t>> outdated_steps(const BoundSegment& bound,
                                                    const SymbolValues& symbols,
                                                    const std::vector<void*>& inherited) const;
  /// If it throws, the binding is unusable.
  bool try_to_update(BoundSegment& bound, const SymbolValues& symbols,
                     const std::vector<void*>& inherited);

  const Executable& executable_;
  const Executable::Segment& segment_;
  Queue& queue_;
  std::vector<bool> skipped_;
  bool updates_in_place_;
  bool marks_end_of_checks_ = false;
  Memory arena_;
  int64_t arena_bytes_ = 0;
  bool is_arena_borrowed_ = false;
  std::list<BoundSegment> recent_;
};

}  // namespace ingot
