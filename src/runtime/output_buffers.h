// Outputs that a run leaves in the caller's memory.
#pragma once

#include "ingot/engine.h"
#include "runtime/address_sets.h"
#include "runtime/bound_segment.h"

namespace ingot {

struct MemoryRange {
  const void* data = nullptr;
  size_t bytes = 0;

  bool overlaps(const MemoryRange& other) const;
  bool is_aligned() const { return reinterpret_cast<uintptr_t>(data) % buffer_alignment == 0; }
};

class OutputWriter {
 public:
  explicit OutputWriter(const Executable& executable);

  void set(const OutputBuffers& buffers);
  bool has_buffer(size_t output) const { return slots_[output].buffer.has_value(); }
  /// Whether it is bound for the host, and steps can write it anywhere.
  bool can_go_to_host_memory(size_t output) const {
    const Slot& slot = slots_[output];
    return slot.can_be_direct && (!slot.buffer || slot.buffer->location == Location::host);
  }

  void add_addresses_to(AddressSets& sets) const;
  /// Before a run: checks the sizes that are known, and puts into `addresses` the buffers that
  /// steps can write directly. `is_taken` says where they must not.
  void place(const SymbolValues& symbols, const std::function<bool(const MemoryRange&)>& is_taken,
             std::vector<void*>& addresses);
  /// Finds the outputs that the last segment will not write directly. Returns the copies that stay
  /// on the device, and leaves the others to `download`.
  std::span<const Copy> plan_copies(const BoundSegment& last);
  void download(Queue& queue) const;

 private:
  struct Slot {
    std::optional<OutputBuffer> buffer;
    /// Whether the output is all of a scratch buffer, and the inputs' shapes decide its size.
    bool can_be_direct = false;
  };

  /// Throws if the buffer is too small.
  size_t bytes_to_write(size_t output, const SymbolValues& symbols) const;

  const Executable& executable_;
  std::vector<Slot> slots_;
  std::vector<Copy> device_copies_;
  std::vector<Copy> downloads_;
};

}  // namespace ingot
