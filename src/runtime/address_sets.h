// Whether a run works in the caller's buffers, or copies to and from the context's own.
#pragma once

#include <array>
#include <cstdint>

namespace ingot {

/// Working in place takes a binding, and on a GPU a graph, for each set of addresses. That costs
/// as much as hundreds of copies, so only sets that come back get one, and they keep it for long.
class AddressSets {
 public:
  /// Adds an address, or a size, to the set of the coming run.
  void add(uint64_t word);
  /// Ends the set, and says whether the run should work in place.
  bool admit();

 private:
  struct Admitted {
    uint64_t key = 0;
    uint64_t last_run = 0;
  };

  uint64_t key_ = 0;
  uint64_t run_ = 0;
  std::array<uint64_t, 32> refused_{};
  std::array<Admitted, 16> admitted_{};
};

}  // namespace ingot
