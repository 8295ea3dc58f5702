// Running If and Loop. The host decides; all tensors stay on the device.
#pragma once

#include "runtime/graph_run.h"

namespace ingot {

/// A dense tensor on the device.
struct Placed {
  void* address = nullptr;
  Ints shape;
};

/// One context's state for a step with `CallDesc`.
class Call {
 public:
  virtual ~Call() = default;

  /// `bound` is the segment that the step ends.
  virtual void run(const BoundSegment& bound) = 0;

  /// Aligned as buffers are, and valid until the next run.
  std::vector<Placed> results;
};

/// Takes the step's bodies from the front of `bodies`.
std::unique_ptr<Call> make_call(const Step& step,
                                std::span<const std::unique_ptr<Executable>>& bodies,
                                RunResources resources);

}  // namespace ingot
