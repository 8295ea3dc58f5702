// Runs one graph, segment by segment.
#pragma once

#include "runtime/bound_segment.h"

namespace ingot {

class Call;

/// Milliseconds by step number, with one entry for each run.
using StepTimes = std::map<int, std::vector<double>>;

/// The queue of a context, and the executable whose steps, with those of its bodies, it runs.
struct RunResources {
  /// Waits for all work, and throws if a step met an index out of range.
  void synchronize() const;
  /// Once for each engine, if a step has reported it so far.
  void warn_of_overflow() const;
  /// As `synchronize`, but later work stays on the same stream.
  void pause() const;

  const Executable& root;
  Queue& queue;
};

/// What a run copies from the caller's buffers, and to them.
struct CallerCopies {
  std::span<const Copy> inputs;
  /// Takes the last segment, before that is launched.
  std::function<std::span<const Copy>(const BoundSegment&)> outputs;
};

/// One context's memory for one graph: its segments, and the calls between them.
class GraphRun {
 public:
  /// `skipped` marks steps to leave out, in a graph of one segment.
  GraphRun(const Executable& executable, RunResources resources,
           const std::vector<bool>& skipped = {});
  ~GraphRun();

  /// `symbols` holds those of the inputs, and gains the others. `addresses` is by buffer. With
  /// `times`, each step is timed. Returns the last segment, which knows where the outputs lie.
  const BoundSegment& run(SymbolValues& symbols, const std::vector<void*>& addresses,
                          const CallerCopies& copies = {}, StepTimes* times = nullptr);
  /// For the first segment.
  void set_working_memory(void* memory, size_t bytes) {
    segments_.front().set_working_memory(memory, bytes);
  }
  void mark_end_of_checks() { segments_.front().mark_end_of_checks(); }

 private:
  /// Does the step that ends a segment, and returns the addresses that the next one inherits.
  const std::vector<void*>& cross(size_t segment, const BoundSegment& bound, SymbolValues& symbols,
                                  StepTimes* times);

  const Executable& executable_;
  RunResources resources_;
  std::vector<SegmentCache> segments_;
  /// By the segment that it ends. Null for a shape readback.
  std::vector<std::unique_ptr<Call>> calls_;
  std::vector<void*> with_results_;
};

}  // namespace ingot
