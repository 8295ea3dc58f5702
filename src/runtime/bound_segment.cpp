#include "runtime/bound_segment.h"

#include <algorithm>
#include <limits>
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

BoundNorm bound_norm(const InputNorm& norm, const BoundSegment& bound) {
  const auto address = [&](const std::optional<Operand>& list) {
    return list ? bound.address_of(*list) : nullptr;
  };
  return {norm.is_centered, norm.epsilon, norm.scale.value_or(norm.bias.value_or(norm.input)).type,
          address(norm.scale), address(norm.bias)};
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

SegmentCache::SegmentCache(const Executable& executable, const Executable::Segment& segment,
                           Queue& queue, std::vector<bool> skipped)
    : executable_(executable),
      segment_(segment),
      queue_(queue),
      skipped_(std::move(skipped)),
      updates_in_place_(!executable.schedule.caches.empty()) {}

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
  try {
    if (updates_in_place_ && !recent_.empty() && recent_.front().symbols != symbols &&
        try_to_update(recent_.front(), symbols, inherited)) {
      return recent_.front();
    }
  } catch (...) {
    recent_.pop_front();
    throw;
  }
  // Launches refer to the binding's symbols, so it is built where it will stay.
  std::list<BoundSegment> fresh{{symbols, inherited, inherited}};
  BoundSegment& bound = fresh.front();
  place_shape_only_values(bound);
  bound.steps = order_steps(symbols, inherited);
  place_scratch(bound, bound.steps);
  if (updates_in_place_) bound.revisions.resize(bound.steps.size());
  for (size_t i = 0; i < bound.steps.size(); ++i) {
    std::optional<SymbolWatch> watch;
    if (updates_in_place_) watch.emplace(bound.footprint.steps[i].symbols_read);
    bound.launches.push_back(bind_step(bound, i));
  }
  join_launches(bound);
  if (updates_in_place_) complete_footprint(bound);
  recent_.splice(recent_.begin(), fresh);
  if (recent_.size() > most_bindings) recent_.pop_back();
  return recent_.front();
}

int64_t SegmentCache::bytes_of(int buffer, const SymbolValues& symbols) const {
  const Buffer& content = executable_.schedule.buffers[buffer];
  const int64_t bytes =
      checked_multiply(content.elements.evaluate(symbols), int64_t(element_bytes(content.type)));
  check_limit(&Limits::tensor_bytes, bytes, "a tensor's bytes");
  return bytes;
}

int64_t SegmentCache::room_for(int64_t bytes) const {
  return updates_in_place_ ? checked_add(bytes, bytes / 8 + buffer_alignment) : bytes;
}

bool SegmentCache::has_work(int step, const SymbolValues& symbols) const {
  const auto* reference = executable_.schedule.steps[step].as<ReferenceDesc>();
  // It is there for its check, which an empty result must not skip.
  if (reference != nullptr && reference->node->op_type == "ingot.OptionalGetElement") return true;
  return std::ranges::any_of(executable_.schedule.steps[step].outputs, [&](const Operand& output) {
    return std::ranges::all_of(output.shape,
                               [&](const Dim& size) { return size.evaluate(symbols) > 0; });
  });
}

void SegmentCache::place_shape_only_values(BoundSegment& bound) {
  ShapeOnlyValues values(bound.symbols);
  std::vector<std::pair<int, Tensor>> contents;
  std::vector<Lifetime> blocks;
  for (const int number : segment_.buffers) {
    const Buffer& buffer = executable_.schedule.buffers[number];
    if (buffer.kind != Buffer::Kind::shape_only) continue;
    if (updates_in_place_) {
      // What another value has had computed already would not be seen to read its symbols.
      const SymbolWatch watch(bound.footprint.shape_only.emplace_back(number, SymbolSet()).second);
      contents.emplace_back(number, ShapeOnlyValues(bound.symbols).get(buffer.value));
    } else {
      contents.emplace_back(number, values.get(buffer.value));
    }
    blocks.push_back({room_for(bytes_of(number, bound.symbols)), 0, 0});
    bound.footprint.buffers.push_back({number, blocks.back().bytes});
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

std::vector<bool> SegmentCache::needless_steps(const std::vector<void*>& inherited) const {
  std::vector<bool> skipped = skipped_;
  skipped.resize(executable_.schedule.steps.size());
  for (const Schedule::Cache& cache : executable_.schedule.caches) {
    const void* result = inherited[executable_.schedule.outputs[cache.output].buffer];
    if (result == nullptr || result != inherited[cache.input]) continue;
    skipped[cache.copy] = true;
    for (const int step : cache.zero_fills) skipped[step] = true;
  }
  return skipped;
}

std::vector<OrderedStep> SegmentCache::order_steps(const SymbolValues& symbols,
                                                   const std::vector<void*>& inherited) const {
  std::vector<bool> skipped = needless_steps(inherited);
  executable_.mark_idle_rivals(segment_, symbols, skipped);
  std::vector<int> steps;
  for (int step = segment_.begin; step < segment_.end; ++step) {
    if (!skipped[step] && has_work(step, symbols)) steps.push_back(step);
  }
  return order_launches(executable_, symbols, steps, updates_in_place_);
}

std::vector<Executable::Uses> SegmentCache::uses_in(std::span<const OrderedStep> order) const {
  std::vector<Executable::Uses> uses(executable_.uses.size());
  for (const OrderedStep& launched : order) {
    const Step& step = executable_.schedule.steps[launched.number];
    Executable::note_uses(step.inputs, launched.group, uses);
    if (launched.norm != nullptr)
      Executable::note_uses({launched.norm->input}, launched.group, uses);
    Executable::note_uses(step.outputs, launched.group, uses);
  }
  // The step that ends a segment is never launched, and reads its inputs afterwards.
  const int end_group = order.empty() ? 0 : order.back().group + 1;
  const int last_step = segment_.end - (&segment_ == &executable_.segments.back() ? 0 : 1);
  for (const int buffer : segment_.buffers) {
    if (executable_.uses[buffer].last >= last_step) uses[buffer].last = end_group;
  }
  return uses;
}

SegmentCache::Scratch SegmentCache::plan_scratch(const SymbolValues& symbols,
                                                 const std::vector<void*>& inherited,
                                                 std::span<const OrderedStep> order) const {
  const std::vector<Executable::Uses> uses = uses_in(order);
  Scratch scratch;
  std::vector<Lifetime>& blocks = scratch.blocks;
  for (const int number : segment_.buffers) {
    const Buffer& buffer = executable_.schedule.buffers[number];
    const bool is_callers = inherited[number] != nullptr;
    if (buffer.kind != Buffer::Kind::scratch || is_callers) continue;
    const bool is_skipped = !skipped_.empty() && skipped_[executable_.uses[number].first];
    if (uses[number].first < 0 && (is_skipped || uses[number].last < 0)) continue;
    scratch.buffers.push_back(number);
    blocks.push_back({room_for(bytes_of(number, symbols)), uses[number].first, uses[number].last});
  }
  for (const OrderedStep& step : order) {
    const size_t bytes = step.kernel->workspace_bytes(symbols);
    blocks.push_back({room_for(static_cast<int64_t>(bytes)), step.group, step.group});
    const auto own = static_cast<int64_t>(step.kernel->worker_bytes(symbols));
    if (own == 0) continue;
    scratch.worker_bytes =
        std::max(scratch.worker_bytes, round_up(room_for(own), buffer_alignment));
  }
  blocks.push_back({checked_multiply(scratch.worker_bytes, executable_.backend->threads()), -1,
                    std::numeric_limits<int>::max()});
  scratch.plan = plan_memory(blocks, buffer_alignment);
  return scratch;
}

size_t SegmentCache::working_bytes(const SymbolValues& symbols) const {
  check_requirements(segment_, symbols);
  const std::vector<void*> none(executable_.schedule.buffers.size());
  return plan_scratch(symbols, none, order_steps(symbols, none)).plan.total_bytes;
}

void SegmentCache::set_working_memory(void* memory, size_t bytes) {
  recent_.clear();
  is_arena_borrowed_ = memory != nullptr;
  arena_ = Memory(Memory(), memory);
  arena_bytes_ = is_arena_borrowed_ ? static_cast<int64_t>(bytes) : 0;
}

void SegmentCache::mark_end_of_checks() {
  if (!std::exchange(marks_end_of_checks_, true)) recent_.clear();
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

void SegmentCache::place_scratch(BoundSegment& bound, std::span<const OrderedStep> order) {
  Scratch scratch = plan_scratch(bound.symbols, bound.inherited, order);
  if (is_arena_borrowed_ && scratch.plan.total_bytes > arena_bytes_) {
    // Fewer blocks can pack worse. Room for those that lie elsewhere is what the caller was told.
    scratch = plan_scratch(bound.symbols, std::vector<void*>(bound.inherited.size()), order);
  }
  reserve_arena(scratch.plan.total_bytes);
  bound.footprint.worker_memory = {offset_by(arena_.get(), scratch.plan.offsets.back()),
                                   scratch.worker_bytes};
  for (size_t i = 0; i + 1 < scratch.plan.offsets.size(); ++i) {
    void* address = offset_by(arena_.get(), scratch.plan.offsets[i]);
    if (i >= scratch.buffers.size()) {
      bound.footprint.steps.push_back({address, scratch.blocks[i].bytes});
    } else if (bound.inherited[scratch.buffers[i]] == nullptr) {
      bound.addresses[scratch.buffers[i]] = address;
      bound.footprint.buffers.push_back({scratch.buffers[i], scratch.blocks[i].bytes});
    }
  }
}

PackedWeights SegmentCache::first_weights(std::span<const OrderedStep> steps) {
  for (const OrderedStep& step : steps) {
    if (step.kernel->weights.memory) return step.kernel->weights;
  }
  return {};
}

Launch SegmentCache::bind_step(const BoundSegment& bound, size_t position) {
  const OrderedStep& ordered = bound.steps[position];
  const int number = ordered.number;
  const Step& step = executable_.schedule.steps[number];
  const Kernel& kernel = kernel_for(number, bound.symbols);
  Binding binding{bound.symbols, queue_, executable_.first_step + number};
  for (const Operand& input : step.inputs) binding.inputs.push_back(bound.address_of(input));
  for (const Operand& output : step.outputs) binding.outputs.push_back(bound.address_of(output));
  binding.workspace = bound.footprint.steps[position].workspace;
  binding.worker_memory = bound.footprint.worker_memory;
  binding.follows_in_group = ordered.follows_in_group;
  binding.has_first_input_early = ordered.has_first_input_early;
  if (ordered.norm != nullptr) {
    binding.inputs[0] = bound.address_of(ordered.norm->input);
    binding.input_norm = bound_norm(*ordered.norm, bound);
  }
  binding.weights = kernel.weights.memory.get();
  if (binding.weights != nullptr) {
    binding.next_weights = first_weights(std::span(bound.steps).subspan(position + 1));
  }
  const Launch launch = at_node(step.origins.front(), [&] { return kernel.bind(binding); });
  return queue_.named(step.origins.front().name, launch);
}

void SegmentCache::join_launches(BoundSegment& bound) {
  std::vector<Launch> run;
  const auto close_run = [&](size_t end) {
    if (run.empty()) return;
    std::span<const int64_t> revisions = bound.revisions;
    if (!revisions.empty()) revisions = revisions.first(end).last(run.size());
    bound.joined.push_back(queue_.join(std::exchange(run, {}), revisions));
  };
  size_t end_of_checks = 0;
  for (size_t i = 0; i < bound.steps.size() && marks_end_of_checks_; ++i) {
    if (executable_.schedule.steps[bound.steps[i].number].desc->may_fault()) end_of_checks = i + 1;
  }
  for (size_t i = 0; i < bound.steps.size(); ++i) {
    const Step& step = executable_.schedule.steps[bound.steps[i].number];
    // A reference sees the launch's later updates.
    const Launch launch =
        updates_in_place_ ? Launch(std::cref(bound.launches[i])) : bound.launches[i];
    const auto* plugin = step.as<PluginDesc>();
    if (step.is_on_host() || (plugin != nullptr && !plugin->can_be_joined)) {
      close_run(i);
      bound.joined.push_back(queue_.framed(launch));
    } else {
      run.push_back(launch);
    }
    if (i + 1 == end_of_checks) {
      close_run(i + 1);
      bound.joined.push_back(queue_.framed([&queue = queue_] { queue.mark_end_of_checks(); }));
    }
  }
  close_run(bound.steps.size());
  if (bound.joined.empty()) bound.joined.push_back(queue_.framed([] {}));
}

}  // namespace ingot
