// Brings a binding up to date in place. A decoder has a new length for each token, but that changes
// only the few steps that read its cache.
#include <algorithm>
#include <utility>

#include "runtime/bound_segment.h"
#include "runtime/host_steps.h"

namespace ingot {
namespace {

bool differ_in(const SymbolSet& read, const SymbolValues& a, const SymbolValues& b) {
  return std::ranges::any_of(read, [&](int symbol) { return a[symbol] != b[symbol]; });
}

bool has_moved(const std::vector<Operand>& operands, const std::vector<bool>& moved) {
  return std::ranges::any_of(operands,
                             [&](const Operand& operand) { return moved[operand.buffer]; });
}

}  // namespace

void SegmentCache::complete_footprint(BoundSegment& bound) const {
  Footprint& footprint = bound.footprint;
  for (Footprint::OfBuffer& buffer : footprint.buffers) {
    const SymbolWatch watch(buffer.symbols_read);
    bytes_of(buffer.number, bound.symbols);
  }
  std::vector<bool> is_settled = needless_steps(bound.inherited);
  executable_.mark_idle_rivals(segment_, bound.symbols, is_settled);
  for (size_t i = 0; i < bound.steps.size(); ++i) {
    const OrderedStep& step = bound.steps[i];
    const SymbolWatch watch(footprint.steps[i].symbols_read);
    has_work(step.number, bound.symbols);
    is_settled[step.number] = true;
    if (step.norm != nullptr) is_settled[step.norm->step] = true;
  }
  for (int step = segment_.begin; step < segment_.end; ++step) {
    if (!is_settled[step]) footprint.idle_steps.push_back(step);
  }
}

std::optional<std::vector<size_t>> SegmentCache::outdated_steps(
    const BoundSegment& bound, const SymbolValues& symbols,
    const std::vector<void*>& inherited) const {
  const Footprint& footprint = bound.footprint;
  const bool has_any_moved = inherited != bound.inherited;
  std::vector<bool> moved(inherited.size());
  for (size_t buffer = 0; has_any_moved && buffer < inherited.size(); ++buffer) {
    if ((inherited[buffer] == nullptr) != (bound.inherited[buffer] == nullptr)) return std::nullopt;
    moved[buffer] = inherited[buffer] != bound.inherited[buffer];
  }
  if (has_any_moved && needless_steps(inherited) != needless_steps(bound.inherited))
    return std::nullopt;
  for (const Footprint::OfBuffer& buffer : footprint.buffers) {
    if (differ_in(buffer.symbols_read, symbols, bound.symbols) &&
        bytes_of(buffer.number, symbols) > buffer.bytes) {
      return std::nullopt;
    }
  }
  for (const int step : footprint.idle_steps) {
    if (has_work(step, symbols)) return std::nullopt;
  }

  std::vector<size_t> outdated;
  for (size_t i = 0; i < bound.steps.size(); ++i) {
    const OrderedStep& ordered = bound.steps[i];
    const Step& step = executable_.schedule.steps[ordered.number];
    const bool has_new_addresses =
        has_any_moved && (has_moved(step.inputs, moved) || has_moved(step.outputs, moved) ||
                          (ordered.norm != nullptr && moved[ordered.norm->input.buffer]));
    if (!has_new_addresses && !differ_in(footprint.steps[i].symbols_read, symbols, bound.symbols)) {
      continue;
    }
    // On a device, the order of the launches rests on their kernels.
    const Kernel& kernel = kernel_for(ordered.number, symbols);
    if (!has_work(ordered.number, symbols) ||
        (&kernel != ordered.kernel && !executable_.backend->uses_host_memory()) ||
        (ordered.norm != nullptr && !kernel.can_normalize(symbols))) {
      return std::nullopt;
    }
    outdated.push_back(i);
  }
  // Where most steps change, as from a prompt to its first token, both bindings are worth keeping.
  return 3 * outdated.size() <= 2 * bound.steps.size() ? std::optional(outdated) : std::nullopt;
}

bool SegmentCache::try_to_update(BoundSegment& bound, const SymbolValues& symbols,
                                 const std::vector<void*>& inherited) {
  const std::optional<std::vector<size_t>> outdated = outdated_steps(bound, symbols, inherited);
  if (!outdated) return false;
  Footprint& footprint = bound.footprint;
  for (const size_t i : *outdated) {
    const Kernel& kernel = kernel_for(bound.steps[i].number, symbols);
    if (std::cmp_greater(kernel.workspace_bytes(symbols), footprint.steps[i].workspace_bytes) ||
        std::cmp_greater(kernel.worker_bytes(symbols), footprint.worker_memory.stride_bytes)) {
      return false;
    }
  }

  const SymbolValues before = bound.symbols;
  std::ranges::copy(symbols, bound.symbols.begin());
  bound.inherited = inherited;
  for (size_t buffer = 0; buffer < inherited.size(); ++buffer) {
    if (inherited[buffer] != nullptr) bound.addresses[buffer] = inherited[buffer];
  }
  for (auto& [buffer, symbols_read] : footprint.shape_only) {
    if (!differ_in(symbols_read, symbols, before)) continue;
    const SymbolWatch watch(symbols_read);
    const Tensor content =
        ShapeOnlyValues(bound.symbols).get(executable_.schedule.buffers[buffer].value);
    queue_.start_upload(bound.addresses[buffer], content.data(), content.byte_count());
  }
  for (const size_t i : *outdated) {
    const SymbolWatch watch(footprint.steps[i].symbols_read);
    bound.launches[i] = bind_step(bound, i);
    ++bound.revisions[i];
  }
  return true;
}

}  // namespace ingot
