#include "runtime/launch_order.h"

#include <algorithm>
#include <set>

#include "plan/memory/concurrent_groups.h"

namespace ingot {
namespace {

void take_over_norms(const Executable& executable, const SymbolValues& symbols,
                     std::vector<OrderedStep>& order) {
  std::map<int, const InputNorm*> by_reader;
  std::set<int> left_out;
  for (const InputNorm& norm : executable.input_norms) {
    if (std::ranges::count(order, norm.step, &OrderedStep::number) == 0) continue;
    const auto can_normalize = [&](int reader) {
      return executable.variant_for(reader, symbols).kernel->can_normalize(symbols);
    };
    if (!std::ranges::all_of(norm.readers, can_normalize)) continue;
    left_out.insert(norm.step);
    for (const int reader : norm.readers) by_reader[reader] = &norm;
  }
  std::erase_if(order, [&](const OrderedStep& step) { return left_out.contains(step.number); });
  for (OrderedStep& step : order) {
    if (by_reader.contains(step.number)) step.norm = by_reader.at(step.number);
  }
}

/// A step that does not wait cannot vouch for the groups before it, so it must be alone in its
/// own, and follow one that has waited.
bool has_first_input_early(const Schedule& schedule, std::span<const OrderedStep> order,
                           size_t position) {
  const OrderedStep& step = order[position];
  const bool has_followers = position + 1 < order.size() && order[position + 1].group == step.group;
  if (position == 0 || step.follows_in_group || has_followers || !step.kernel->can_wait_late()) {
    return false;
  }
  const int buffer =
      (step.norm != nullptr ? step.norm->input : schedule.steps[step.number].inputs[0]).buffer;
  for (size_t i = position; i-- > 0;) {
    if (order[i].group != order[position - 1].group) break;
    const std::vector<Operand>& written = schedule.steps[order[i].number].outputs;
    if (order[i].has_first_input_early || !order[i].kernel->can_run_concurrently() ||
        std::ranges::count(written, buffer, &Operand::buffer) > 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::vector<OrderedStep> order_launches(const Executable& executable, const SymbolValues& symbols,
                                        std::span<const int> steps, bool sizes_may_change) {
  const auto kernel_of = [&](int step) {
    return executable.variant_for(step, symbols).kernel.get();
  };
  const bool overlaps = executable.backend->overlaps_steps();
  std::vector<GroupedStep> grouped;
  for (const int step : steps) {
    grouped.push_back({step, overlaps && kernel_of(step)->can_run_concurrently(),
                       static_cast<int>(grouped.size())});
  }
  if (overlaps) {
    grouped = plan_concurrent_groups(executable.schedule, symbols, grouped, sizes_may_change);
  }
  std::vector<OrderedStep> order;
  for (const GroupedStep& step : grouped) {
    order.push_back({step.number, kernel_of(step.number), step.group});
  }
  take_over_norms(executable, symbols, order);
  for (size_t i = 1; i < order.size() && overlaps; ++i) {
    order[i].follows_in_group = order[i - 1].group == order[i].group;
    order[i].has_first_input_early = has_first_input_early(executable.schedule, order, i);
  }
  return order;
}

}  // namespace ingot
