#include "runtime/bound_segment.h"

#include <algorithm>
#include <utility>

#include "core/limits.h"
#include "ops/node_builder.h"
#include "plan/memory_plan.h"
#include "runtime/host_steps.h"
#include "runtime/input_check.h"

namespace ingot {
namespace {

constexpr size_t most_bindings = 32;

int64_t bytes_of(const Buffer& buffer, const SymbolValues& symbols) {
  const int64_t bytes =
      checked_multiply(buffer.elements.evaluate(symbols), int64_t(element_bytes(buffer.type)));
  check_limit(&Limits::tensor_bytes, bytes, "a tensor's bytes");
  return bytes;
}

}  // namespace

void* BoundSegment::address_of(const Operand& operand) const {
  const int64_t offset = operand.offset.evaluate(symbols);
  return offset_by(addresses[operand.buffer], offset * int64_t(element_bytes(operand.type)));
}

const BoundSegment& SegmentCache::bind(const SymbolValues& symbols,
                                       const std::vector<void*>& inherited) {
  const auto found = std::ranges::find_if(recent_, [&](const BoundSegment& bound) {
    return bound.symbols == symbols && bound.inherited == inherited;
  });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front();
  }
  check_requirements(segment_, symbols);
  // Launches refer to the binding's symbols, so it is built where it will stay.
  std::list<BoundSegment> fresh{{symbols, inherited, inherited}};
  place_derived_values(fresh.front());
  bind_steps(fresh.front(), place_scratch(fresh.front()));
  recent_.splice(recent_.begin(), fresh);
  if (recent_.size() > most_bindings) recent_.pop_back();
  return recent_.front();
}

bool SegmentCache::has_work(int step, const SymbolValues& symbols) const {
  const auto* reference = executable_.schedule.steps[step].as<ReferenceWork>();
  // It is there for its check, which an empty result must not skip.
  if (reference != nullptr && reference->node->op_type == "ingot.OptionalGetElement") return true;
  return std::ranges::any_of(executable_.schedule.steps[step].outputs, [&](const Operand& output) {
    return product(evaluate(output.shape, symbols)) > 0;
  });
}

void SegmentCache::place_derived_values(BoundSegment& bound) {
  DerivedValues values(bound.symbols);
  std::vector<std::pair<int, Tensor>> contents;
  std::vector<Lifetime> blocks;
  for (const int number : segment_.buffers) {
    const Buffer& buffer = executable_.schedule.buffers[number];
    if (buffer.kind != Buffer::Kind::derived) continue;
    contents.emplace_back(number, values.get(buffer.value));
    blocks.push_back({bytes_of(buffer, bound.symbols), 0, 0});
  }
  if (contents.empty()) return;
  const MemoryPlan plan = plan_memory(blocks, buffer_alignment);
  bound.derived = executable_.backend->allocate(plan.total_bytes);
  for (size_t i = 0; i < contents.size(); ++i) {
    const auto& [number, content] = contents[i];
    bound.addresses[number] = offset_by(bound.derived.get(), plan.offsets[i]);
    queue_.upload(bound.addresses[number], content.data(), content.byte_count());
  }
}

std::vector<void*> SegmentCache::place_scratch(BoundSegment& bound) {
  std::vector<int> scratch;
  std::vector<Lifetime> blocks;
  for (const int number : segment_.buffers) {
    const Buffer& buffer = executable_.schedule.buffers[number];
    const bool is_callers = bound.inherited[number] != nullptr;
    if (buffer.kind != Buffer::Kind::scratch || is_callers) continue;
    scratch.push_back(number);
    const Executable::Uses& uses = executable_.uses[number];
    blocks.push_back({bytes_of(buffer, bound.symbols), uses.first, uses.last});
  }
  for (int step = segment_.begin; step < segment_.end; ++step) {
    const size_t bytes =
        has_work(step, bound.symbols)
            ? executable_.variant_for(step, bound.symbols).kernel->workspace_bytes(bound.symbols)
            : 0;
    blocks.push_back({static_cast<int64_t>(bytes), step, step});
  }
  const MemoryPlan plan = plan_memory(blocks, buffer_alignment);
  if (!arena_ || plan.total_bytes > arena_bytes_) {
    recent_.clear();
    arena_.reset();
    arena_ = executable_.backend->allocate(plan.total_bytes);
    arena_bytes_ = plan.total_bytes;
  }
  std::vector<void*> workspaces;
  for (size_t i = 0; i < blocks.size(); ++i) {
    void* address = offset_by(arena_.get(), plan.offsets[i]);
    (i < scratch.size() ? bound.addresses[scratch[i]] : workspaces.emplace_back()) = address;
  }
  return workspaces;
}

PackedWeights SegmentCache::weights_after(int step, const SymbolValues& symbols) const {
  while (++step < segment_.end) {
    if (!has_work(step, symbols)) continue;
    const PackedWeights& weights = executable_.variant_for(step, symbols).kernel->weights;
    if (weights.memory) return weights;
  }
  return {};
}

void SegmentCache::bind_steps(BoundSegment& bound, const std::vector<void*>& workspaces) {
  std::vector<Launch> run;
  const auto close_run = [&] {
    if (!run.empty()) bound.joined.push_back(queue_.join(std::exchange(run, {})));
  };
  for (int number = segment_.begin; number < segment_.end; ++number) {
    if (!has_work(number, bound.symbols)) continue;
    const Step& step = executable_.schedule.steps[number];
    const Kernel& kernel = *executable_.variant_for(number, bound.symbols).kernel;
    Binding binding{bound.symbols, queue_, executable_.first_step + number};
    for (const Operand& input : step.inputs) binding.inputs.push_back(bound.address_of(input));
    for (const Operand& output : step.outputs) binding.outputs.push_back(bound.address_of(output));
    binding.workspace = workspaces[number - segment_.begin];
    binding.weights = kernel.weights.memory.get();
    if (binding.weights != nullptr) binding.next_weights = weights_after(number, bound.symbols);
    const Launch launch = at_node(step.origins.front(), [&] { return kernel.bind(binding); });
    bound.launches.push_back(queue_.named(step.origins.front().name, launch));
    bound.steps.push_back(number);
    const auto* plugin = step.as<PluginWork>();
    const bool stands_alone = step.is_on_host() || (plugin != nullptr && !plugin->can_be_joined);
    if (stands_alone) close_run();
    (stands_alone ? bound.joined : run).push_back(bound.launches.back());
  }
  close_run();
}

}  // namespace ingot
