#include "runtime/bound_segment.h"

#include <algorithm>
#include <utility>

#include "core/limits.h"
#include "ops/node_builder.h"
#include "plan/steps/host.h"
#include "plan/steps/plugin.h"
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

void BoundSegment::launch(const Frame& frame) const {
  for (const FramedLaunch& part : joined) {
    Frame own;
    if (&part == &joined.front()) own.before = frame.before;
    if (&part == &joined.back()) own.after = frame.after;
    part(own);
  }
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
  place_shape_only_values(fresh.front());
  const std::vector<GroupedStep> order = order_steps(symbols);
  bind_steps(fresh.front(), order, place_scratch(fresh.front(), order));
  recent_.splice(recent_.begin(), fresh);
  if (recent_.size() > most_bindings) recent_.pop_back();
  return recent_.front();
}

bool SegmentCache::has_work(int step, const SymbolValues& symbols) const {
  const auto* reference = executable_.schedule.steps[step].as<ReferenceDesc>();
  // It is there for its check, which an empty result must not skip.
  if (reference != nullptr && reference->node->op_type == "ingot.OptionalGetElement") return true;
  return std::ranges::any_of(executable_.schedule.steps[step].outputs, [&](const Operand& output) {
    return product(evaluate(output.shape, symbols)) > 0;
  });
}

void SegmentCache::place_shape_only_values(BoundSegment& bound) {
  ShapeOnlyValues values(bound.symbols);
  std::vector<std::pair<int, Tensor>> contents;
  std::vector<Lifetime> blocks;
  for (const int number : segment_.buffers) {
    const Buffer& buffer = executable_.schedule.buffers[number];
    if (buffer.kind != Buffer::Kind::shape_only) continue;
    contents.emplace_back(number, values.get(buffer.value));
    blocks.push_back({bytes_of(buffer, bound.symbols), 0, 0});
  }
  if (contents.empty()) return;
  const MemoryPlan plan = plan_memory(blocks, buffer_alignment);
  bound.shape_only = executable_.backend->allocate(plan.total_bytes);
  for (size_t i = 0; i < contents.size(); ++i) {
    const auto& [number, content] = contents[i];
    bound.addresses[number] = offset_by(bound.shape_only.get(), plan.offsets[i]);
    queue_.upload(bound.addresses[number], content.data(), content.byte_count());
  }
}

const Kernel& SegmentCache::kernel_for(int step, const SymbolValues& symbols) const {
  return *executable_.variant_for(step, symbols).kernel;
}

std::vector<GroupedStep> SegmentCache::order_steps(const SymbolValues& symbols) const {
  const bool overlaps = executable_.backend->overlaps_steps();
  std::vector<GroupedStep> steps;
  for (int step = segment_.begin; step < segment_.end; ++step) {
    if (!has_work(step, symbols)) continue;
    steps.push_back({step, overlaps && kernel_for(step, symbols).can_run_concurrently()});
  }
  return plan_concurrent_groups(executable_.schedule, symbols, steps);
}

std::vector<Executable::Uses> SegmentCache::uses_in(std::span<const GroupedStep> order) const {
  std::vector<Executable::Uses> uses(executable_.uses.size());
  for (const GroupedStep& launched : order) {
    const Step& step = executable_.schedule.steps[launched.number];
    Executable::note_uses(step.inputs, launched.group, uses);
    Executable::note_uses(step.outputs, launched.group, uses);
  }
  // The step that ends a segment is never launched, and reads its inputs afterwards.
  const int last_step = segment_.end - (&segment_ == &executable_.segments.back() ? 0 : 1);
  for (const int buffer : segment_.buffers) {
    if (executable_.uses[buffer].last >= last_step) uses[buffer].last = int(order.size());
  }
  return uses;
}

SegmentCache::Scratch SegmentCache::plan_scratch(const SymbolValues& symbols,
                                                 const std::vector<void*>& inherited,
                                                 std::span<const GroupedStep> order) const {
  const std::vector<Executable::Uses> uses = uses_in(order);
  Scratch scratch;
  std::vector<Lifetime> blocks;
  for (const int number : segment_.buffers) {
    const Buffer& buffer = executable_.schedule.buffers[number];
    const bool is_callers = inherited[number] != nullptr;
    if (buffer.kind != Buffer::Kind::scratch || is_callers) continue;
    scratch.buffers.push_back(number);
    blocks.push_back({bytes_of(buffer, symbols), uses[number].first, uses[number].last});
  }
  for (const GroupedStep& step : order) {
    const size_t bytes = kernel_for(step.number, symbols).workspace_bytes(symbols);
    blocks.push_back({static_cast<int64_t>(bytes), step.group, step.group});
  }
  scratch.plan = plan_memory(blocks, buffer_alignment);
  return scratch;
}

size_t SegmentCache::working_bytes(const SymbolValues& symbols) const {
  check_requirements(segment_, symbols);
  const std::vector<void*> none(executable_.schedule.buffers.size());
  return plan_scratch(symbols, none, order_steps(symbols)).plan.total_bytes;
}

void SegmentCache::set_working_memory(void* memory, size_t bytes) {
  recent_.clear();
  is_arena_borrowed_ = memory != nullptr;
  arena_ = Memory(Memory(), memory);
  arena_bytes_ = is_arena_borrowed_ ? static_cast<int64_t>(bytes) : 0;
}

void SegmentCache::reserve_arena(int64_t bytes) {
  if (arena_ && bytes <= arena_bytes_) return;
  if (is_arena_borrowed_) {
    fail("the working memory has {} bytes, but these shapes need {}", arena_bytes_, bytes);
  }
  recent_.clear();
  arena_bytes_ = arena_ ? int64_t(with_room_to_grow(bytes, *executable_.backend)) : bytes;
  arena_.reset();
  arena_ = executable_.backend->allocate(arena_bytes_);
}

std::vector<void*> SegmentCache::place_scratch(BoundSegment& bound,
                                               std::span<const GroupedStep> order) {
  Scratch scratch = plan_scratch(bound.symbols, bound.inherited, order);
  if (is_arena_borrowed_ && scratch.plan.total_bytes > arena_bytes_) {
    // Fewer blocks can pack worse. Room for those that lie elsewhere is what the caller was told.
    scratch = plan_scratch(bound.symbols, std::vector<void*>(bound.inherited.size()), order);
  }
  reserve_arena(scratch.plan.total_bytes);
  std::vector<void*> workspaces;
  for (size_t i = 0; i < scratch.plan.offsets.size(); ++i) {
    void* address = offset_by(arena_.get(), scratch.plan.offsets[i]);
    if (i >= scratch.buffers.size()) {
      workspaces.push_back(address);
    } else if (bound.inherited[scratch.buffers[i]] == nullptr) {
      bound.addresses[scratch.buffers[i]] = address;
    }
  }
  return workspaces;
}

PackedWeights SegmentCache::first_weights(std::span<const GroupedStep> steps,
                                          const SymbolValues& symbols) const {
  for (const GroupedStep& step : steps) {
    const PackedWeights& weights = kernel_for(step.number, symbols).weights;
    if (weights.memory) return weights;
  }
  return {};
}

void SegmentCache::bind_steps(BoundSegment& bound, std::span<const GroupedStep> order,
                              const std::vector<void*>& workspaces) {
  std::vector<Launch> run;
  const auto close_run = [&] {
    if (!run.empty()) bound.joined.push_back(queue_.join(std::exchange(run, {})));
  };
  for (size_t i = 0; i < order.size(); ++i) {
    const int number = order[i].number;
    const Step& step = executable_.schedule.steps[number];
    const Kernel& kernel = kernel_for(number, bound.symbols);
    Binding binding{bound.symbols, queue_, executable_.first_step + number};
    for (const Operand& input : step.inputs) binding.inputs.push_back(bound.address_of(input));
    for (const Operand& output : step.outputs) binding.outputs.push_back(bound.address_of(output));
    binding.workspace = workspaces[i];
    binding.follows_in_group = i > 0 && order[i - 1].group == order[i].group;
    binding.weights = kernel.weights.memory.get();
    if (binding.weights != nullptr) {
      binding.next_weights = first_weights(order.subspan(i + 1), bound.symbols);
    }
    const Launch launch = at_node(step.origins.front(), [&] { return kernel.bind(binding); });
    bound.launches.push_back(queue_.named(step.origins.front().name, launch));
    bound.steps.push_back(number);
    const auto* plugin = step.as<PluginDesc>();
    const bool stands_alone = step.is_on_host() || (plugin != nullptr && !plugin->can_be_joined);
    if (stands_alone) {
      close_run();
      bound.joined.push_back(queue_.framed(bound.launches.back()));
    } else {
      run.push_back(bound.launches.back());
    }
  }
  close_run();
  if (bound.joined.empty()) bound.joined.push_back(queue_.framed([] {}));
}

}  // namespace ingot
