#include "plan/memory/concurrent_groups.h"

#include <algorithm>
#include <cstdlib>

#include "plan/steps/plugin.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

// These bound the memory that a concurrent group adds. Wider concurrent groups were no faster.
constexpr int64_t most_elements = int64_t{1} << 25;
constexpr size_t largest_group = 4;
// Bounds the time of planning, and how much longer a buffer lives.
constexpr int farthest_delay = 32;

/// The positions, modulo `pitch`, that an operand's elements can have.
struct Band {
  Band(const Operand& operand, const SymbolValues& symbols, int64_t pitch)
      : first(operand.offset.evaluate(symbols)) {
    for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
      const int64_t stride = operand.strides[axis].evaluate(symbols);
      if (stride % pitch == 0) continue;
      const int64_t reach = (operand.shape[axis].evaluate(symbols) - 1) * stride;
      first += std::min<int64_t>(reach, 0);
      length += std::abs(reach);
    }
    first %= pitch;
  }

  int64_t first;
  int64_t length = 1;
};

class ConcurrentGroupPlanner {
 public:
  ConcurrentGroupPlanner(const Schedule& schedule, const SymbolValues& symbols,
                         std::span<const GroupedStep> steps, bool sizes_may_change)
      : schedule_(schedule),
        symbols_(symbols),
        sizes_may_change_(sizes_may_change),
        waiting_(steps.begin(), steps.end()) {}

  /// Works from the end, so each step runs as late as it can.
  std::vector<GroupedStep> plan() {
    int group = 0;
    for (; !waiting_.empty(); ++group) take_group(group);
    std::ranges::reverse(taken_);
    for (GroupedStep& step : taken_) step.group = group - 1 - step.group;
    return std::move(taken_);
  }

 private:
  void take_group(int group) {
    read_.clear();
    written_.clear();
    size_t width = 0;
    const int end = static_cast<int>(waiting_.size());
    for (int i = end - 1; i >= std::max(end - farthest_delay, 0) && width < largest_group; --i) {
      const Step& step = schedule_.steps[waiting_[i].number];
      const bool joins = waiting_[i].can_share && !clashes(step) && is_small(step);
      const bool is_latest = i == end - 1;
      if (joins || is_latest) {
        taken_.push_back({waiting_[i].number, waiting_[i].can_share, group});
        waiting_.erase(waiting_.begin() + i);
        ++width;
      }
      if ((is_latest && !joins) || step.is_on_host() || step.as<PluginDesc>()) return;
      for (const Operand& input : step.inputs) read_.push_back(input.buffer);
      for (const Operand& output : step.outputs) {
        written_.push_back(&output);
        if (writes_by_index(step)) read_.push_back(output.buffer);
      }
    }
  }

  int64_t buffer_elements(const Operand& operand) const {
    return schedule_.buffers[operand.buffer].elements.evaluate(symbols_);
  }

  bool is_small(const Step& step) const {
    const auto is_large = [&](const Operand& operand) {
      return schedule_.buffers[operand.buffer].kind == Buffer::Kind::scratch &&
             buffer_elements(operand) > most_elements;
    };
    return std::ranges::none_of(step.inputs, is_large) &&
           std::ranges::none_of(step.outputs, is_large);
  }

  /// An input counts as all of its buffer, as a lookup reaches beyond what its layout says. So does
  /// the output of a scatter.
  bool clashes(const Step& step) const {
    const auto is_written = [&](const Operand& input) {
      return std::ranges::count(written_, input.buffer, &Operand::buffer) > 0;
    };
    const auto is_in_use = [&](const Operand& output) {
      return std::ranges::count(read_, output.buffer) > 0 ||
             std::ranges::any_of(written_,
                                 [&](const Operand* other) { return may_meet(output, *other); });
    };
    return std::ranges::any_of(step.inputs, is_written) ||
           std::ranges::any_of(step.outputs, is_in_use) ||
           (writes_by_index(step) && std::ranges::any_of(step.outputs, is_written));
  }

  /// The parts of a Concat lie side by side, in the whole buffer or in each of its rows.
  bool may_meet(const Operand& a, const Operand& b) const {
    if (a.buffer != b.buffer) return false;
    if (sizes_may_change_) return true;
    const auto lie_apart = [&](int64_t pitch) {
      if (pitch <= 1) return false;
      const Band of_a(a, symbols_, pitch);
      const Band of_b(b, symbols_, pitch);
      const int64_t gap = (of_b.first - of_a.first + pitch) % pitch;
      return of_a.length <= gap && of_b.length <= pitch - gap;
    };
    return !lie_apart(buffer_elements(a)) &&
           std::ranges::none_of(evaluate(a.strides, symbols_), lie_apart);
  }

  const Schedule& schedule_;
  const SymbolValues& symbols_;
  bool sizes_may_change_;
  std::vector<GroupedStep> waiting_;
  std::vector<GroupedStep> taken_;
  /// By the steps that a candidate would run beside, or be put off past.
  std::vector<int> read_;
  std::vector<const Operand*> written_;
};

}  // namespace

std::vector<GroupedStep> plan_concurrent_groups(const Schedule& schedule,
                                                const SymbolValues& symbols,
                                                std::span<const GroupedStep> steps,
                                                bool sizes_may_change) {
  return ConcurrentGroupPlanner(schedule, symbols, steps, sizes_may_change).plan();
}

}  // namespace ingot
