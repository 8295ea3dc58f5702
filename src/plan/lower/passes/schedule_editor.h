// Replaces and removes the steps of a finished schedule, and knows who uses each buffer.
#pragma once

#include <set>

#include "plan/schedule/step.h"

namespace ingot {

/// Steps keep their positions until `finish`.
class ScheduleEditor {
 public:
  explicit ScheduleEditor(Schedule& edited);

  size_t size() const { return schedule.steps.size(); }
  bool exists(size_t position) const { return !is_removed_[position]; }
  const Step& operator[](size_t position) const { return schedule.steps[position]; }
  const std::set<size_t>& readers(int buffer) const { return uses_[buffer].readers; }
  const std::set<size_t>& writers(int buffer) const { return uses_[buffer].writers; }

  /// Whether only kernels of one segment use the buffer, so that it need not exist.
  bool is_internal(int buffer) const;
  /// Whether the host gives no size a value between the two steps.
  bool in_one_segment(size_t a, size_t b) const { return segments_[a] == segments_[b]; }
  /// Whether no element of the buffer is written twice, as happens in a Pad or a scatter.
  bool is_written_once(int buffer) const;

  int add_buffer(Buffer buffer);
  void replace(size_t position, Step step);
  void remove(size_t position);
  void finish();

  Schedule& schedule;

 private:
  struct Uses {
    std::set<size_t> readers;
    std::set<size_t> writers;
    bool is_output = false;
    /// No edit changes it.
    mutable std::optional<bool> is_written_once;
  };

  void note_uses(size_t position);
  void forget_uses(size_t position);

  std::vector<Uses> uses_;
  std::vector<bool> is_removed_;
  std::vector<int> segments_;
};

/// A number of elements with each symbol at a usual value, for weighing one form against another.
double usual_count(const Shape& shape);
/// `first`, and then those of `second` that it lacks.
std::vector<Origin> merged_origins(std::vector<Origin> first, const std::vector<Origin>& second);

}  // namespace ingot
