#pragma once

#include "runtime/bound_segment.h"

namespace ingot {

class Context::State {
 public:
  explicit State(std::shared_ptr<const Executable> executable);
  ~State();

  void set_inputs(const Inputs& inputs);
  void enqueue(std::optional<void*> stream);
  void synchronize();
  Outputs outputs();
  std::vector<double> time(int runs);
  std::vector<StepTime> profile(int runs);

 private:
  struct InputSlot {
    /// The context's own copy.
    Memory staging;
    size_t capacity = 0;
    /// Device memory to copy from before each run.
    const void* copied_from = nullptr;
    size_t bytes = 0;
    std::array<const void*, 8> recent_addresses{};
  };

  void place_input(size_t index, const TensorView& view);
  /// Walks the segments, and leaves the launching of each to `launch`.
  template <class LaunchSegment>
  void run_segments(const LaunchSegment& launch);

  std::shared_ptr<const Executable> executable_;
  std::unique_ptr<Queue> queue_;
  std::vector<InputSlot> slots_;
  std::vector<SegmentCache> segments_;
  /// By buffer, for the constants and the current inputs.
  std::vector<void*> addresses_;
  SymbolValues symbols_;
  bool has_inputs_ = false;
  /// The last segment of the last run, if that was started without an error.
  const BoundSegment* finished_ = nullptr;
};

}  // namespace ingot
