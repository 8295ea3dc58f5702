#pragma once

#include <list>

#include "runtime/executable.h"

namespace ingot {

/// A segment with its sizes and addresses worked out, ready to launch again and again.
struct BoundSegment {
  SymbolValues symbols;
  /// By buffer: those of the caller and of earlier segments, then with this one's added.
  std::vector<void*> inherited;
  std::vector<void*> addresses;
  Memory derived;
  /// For each step that has anything to do.
  std::vector<Launch> launches;
  std::vector<int> steps;
  /// The same launches, joined wherever no host step lies between them.
  std::vector<Launch> joined;

  void* address_of(const Operand& operand) const;
};

/// One context's memory for one segment, and its most recently used bindings.
class SegmentCache {
 public:
  SegmentCache(const Executable& executable, const Executable::Segment& segment, Queue& queue)
      : executable_(executable), segment_(segment), queue_(queue) {}

  /// Allocates nothing for sizes and addresses that it has seen lately.
  const BoundSegment& bind(const SymbolValues& symbols, const std::vector<void*>& inherited);

 private:
  void place_derived_values(BoundSegment& bound);
  /// Returns the address of each step's workspace.
  std::vector<void*> place_scratch(BoundSegment& bound);
  PackedWeights weights_after(int step, const SymbolValues& symbols) const;
  void bind_steps(BoundSegment& bound, const std::vector<void*>& workspaces);
  bool has_work(int step, const SymbolValues& symbols) const;

  const Executable& executable_;
  const Executable::Segment& segment_;
  Queue& queue_;
  Memory arena_;
  int64_t arena_bytes_ = 0;
  std::list<BoundSegment> recent_;
};

}  // namespace ingot
