#include <algorithm>
#include <utility>

#include "ops/node_builder.h"
#include "runtime/context_state.h"
#include "runtime/device_pool.h"
#include "runtime/host_steps.h"
#include "runtime/input_check.h"
#include "runtime/step_costs.h"

namespace ingot {
namespace {

/// A smaller array is not worth a binding of its own.
constexpr int64_t least_borrowed_bytes = 1 << 20;

}  // namespace

Context::State::State(const std::shared_ptr<const Executable>& executable, bool borrows_inputs)
    : State(executable, borrows_inputs, executable->states) {}

Context::State::State(std::shared_ptr<const Executable> executable, bool borrows_inputs,
                      const StatePairs& states)
    : executable_(std::move(executable)),
      queue_(executable_->backend->create_queue()),
      slots_(executable_->graph.inputs().size()),
      run_(*executable_, {*executable_, *queue_}),
      borrows_inputs_(borrows_inputs && executable_->backend->uses_host_memory()),
      output_writer_(*executable_),
      pool_(std::make_shared<DeviceTensor::Pool>(
          executable_->backend,
          borrows_inputs_ ? 2 * executable_->schedule.outputs.size() : SIZE_MAX)) {
  for (const Memory& constant : executable_->constants) addresses_.push_back(constant.get());
  for (const Operand& output : executable_->schedule.outputs) {
    if (output.buffer < std::ssize(slots_)) slots_[output.buffer].can_be_direct = false;
  }
  if (states.empty()) return;
  states_.emplace(*executable_, states, *queue_);
  bind_outputs({});
}

Context::State::~State() {
  try {
    queue_->wait();
  } catch (const Error& error) {
    log(LogLevel::warning, "a run failed after its context was dropped: {}", error.what());
  }
}

void* Context::State::staging_of(InputSlot& slot) {
  if (!slot.staging || slot.bytes > slot.capacity) {
    slot.capacity =
        slot.staging ? with_room_to_grow(slot.bytes, *executable_->backend) : slot.bytes;
    slot.staging.reset();
    slot.staging = executable_->backend->allocate(slot.capacity);
  }
  return slot.staging.get();
}

bool Context::State::is_worth_sharing(size_t bytes) const {
  // The host must wait for earlier runs before it writes there. A small copy is queued instead.
  constexpr size_t least_bytes = 64 << 10;
  return bytes >= least_bytes && !states_ && executable_->backend->shares_host_memory();
}

void* Context::State::shared_memory(size_t buffer, size_t bytes) {
  auto& [memory, capacity] = shared_memory_[buffer];
  if (bytes > capacity) {
    memory = executable_->backend->allocate_shared(bytes);
    capacity = bytes;
  }
  return memory.get();
}

void Context::State::share_outputs() {
  check_requirements(executable_->segments.front(), symbols_);
  for (size_t i = 0; i < executable_->schedule.outputs.size(); ++i) {
    if (!output_writer_.can_go_to_host_memory(i)) continue;
    const Operand& output = executable_->schedule.outputs[i];
    const auto bytes = static_cast<size_t>(checked_multiply(
        product(output.shape).evaluate(symbols_), int64_t(element_bytes(output.type))));
    if (is_worth_sharing(bytes)) addresses_[output.buffer] = shared_memory(output.buffer, bytes);
  }
}

void Context::State::place_input(size_t index, const TensorView& view) {
  InputSlot& slot = slots_[index];
  slot.bytes = input_bytes(*executable_->graph.inputs()[index], symbols_);
  slot.repeats.clear();
  if (slot.bytes != product(view.shape) * element_bytes(view.type)) {
    return place_broadcast_input(index, view);
  }
  const bool is_large = binds_at_once_ || static_cast<int64_t>(slot.bytes) >= least_borrowed_bytes;
  const bool stays = view.location == Location::device || (borrows_inputs_ && is_large);
  slot.device_array = stays && slot.bytes > 0 ? view.data : nullptr;
  if (slot.device_array != nullptr) return;
  addresses_[index] =
      is_worth_sharing(slot.bytes) ? shared_memory(index, slot.bytes) : staging_of(slot);
  queue_->start_upload(addresses_[index], view.data, slot.bytes);
}

void Context::State::place_broadcast_input(size_t index, const TensorView& view) {
  InputSlot& slot = slots_[index];
  slot.device_array = nullptr;
  addresses_[index] = staging_of(slot);
  const Ints shape = evaluate(executable_->graph.inputs()[index]->shape, symbols_);
  slot.repeats = repeating_copies(view, shape, addresses_[index]);
  if (view.location == Location::device) return;
  for (const Copy& copy : std::exchange(slot.repeats, {})) {
    queue_->start_upload(copy.to, copy.from, copy.bytes);
  }
}

void Context::State::set_inputs(const Inputs& inputs) {
  has_inputs_ = false;
  finished_ = nullptr;
  if (states_) all_inputs_ = states_->with_shapes(inputs);
  check_inputs(*executable_, states_ ? all_inputs_ : inputs, symbols_);
  if (states_) states_->take_from(all_inputs_);
  const bool may_work_in_place = borrows_inputs_ && !states_;
  if (may_work_in_place) output_bytes_ = known_output_bytes();
  binds_at_once_ = may_work_in_place && is_binding_cheaper_than_copying();
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (states_ && states_->holds_input(i)) continue;
    place_input(i, inputs.at(executable_->graph.inputs()[i]->name));
  }
  has_inputs_ = true;
}

void Context::State::set_outputs(const OutputBuffers& buffers) {
  finished_ = nullptr;
  output_buffers_.clear();
  bind_outputs(buffers);
  output_buffers_ = buffers;
}

void Context::State::set_working_memory(void* memory, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(memory) % buffer_alignment != 0) {
    fail("the working memory is not aligned to {} bytes", buffer_alignment);
  }
  if (memory != nullptr && bytes > 0 && !executable_->backend->uses_host_memory()) {
    executable_->backend->check_device_address(memory, bytes);
  }
  synchronize();
  finished_ = nullptr;
  run_.set_working_memory(memory, bytes);
}

void Context::State::bind_outputs(OutputBuffers buffers) {
  if (states_) states_->add_buffers_to(buffers);
  output_writer_.set(buffers);
}

bool Context::State::is_returned(size_t output) const {
  return !output_writer_.has_buffer(output) && !(states_ && states_->holds_output(output));
}

bool Context::State::is_read_in_place(const MemoryRange& range) const {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (range.overlaps({addresses_[i], slots_[i].bytes})) return true;
  }
  return false;
}

void Context::State::place_buffers() {
  for (const int64_t size : symbols_) address_sets_.add(size);
  for (const InputSlot& slot : slots_) {
    address_sets_.add(reinterpret_cast<uintptr_t>(slot.device_array));
  }
  output_writer_.add_addresses_to(address_sets_);
  // A new binding may allocate, which a capture forbids, so that goes as the run before it did.
  const bool is_admitted = address_sets_.admit();
  if (!queue_->is_being_captured()) is_in_place_ = is_admitted || binds_at_once_;
  const bool is_in_place = is_in_place_;
  copies_.clear();
  for (size_t i = 0; i < slots_.size(); ++i) {
    InputSlot& slot = slots_[i];
    copies_.insert(copies_.end(), slot.repeats.begin(), slot.repeats.end());
    if (slot.device_array == nullptr) continue;
    // A CPU's kernels need no more alignment than that of an element.
    const uintptr_t alignment = borrows_inputs_ ? sizeof(int64_t) : buffer_alignment;
    const bool is_aligned = reinterpret_cast<uintptr_t>(slot.device_array) % alignment == 0;
    if (is_in_place && slot.can_be_direct && is_aligned) {
      addresses_[i] = const_cast<void*>(slot.device_array);
    } else {
      addresses_[i] = staging_of(slot);
      copies_.push_back({addresses_[i], slot.device_array, slot.bytes});
    }
  }
  const auto is_taken = [this, is_in_place](const MemoryRange& range) {
    return !is_in_place || is_read_in_place(range);
  };
  output_writer_.place(symbols_, is_taken, addresses_);
  if (executable_->backend->shares_host_memory()) share_outputs();
}

void Context::State::start_run() {
  if (!has_inputs_) fail("the context has no inputs; call set_inputs first");
  finished_ = nullptr;
  outputs_were_taken_ = false;
  if (marks_checks_) run_.mark_end_of_checks();
  symbols_.resize(executable_->graph.input_symbol_count());
  if (states_) place_states();
  place_buffers();
  if (states_) states_->place_caches(addresses_);
}

void Context::State::run_segments(StepTimes* times) {
  start_run();
  const auto to_caller = [this](const BoundSegment& last) {
    return output_writer_.plan_copies(last);
  };
  const BoundSegment& last = run_.run(symbols_, addresses_, {copies_, to_caller}, times);
  output_writer_.download(*queue_);
  if (states_) states_->advance();
  finished_ = &last;
}

void Context::State::enqueue(std::optional<void*> stream) {
  // Some callers only ever wait for their own stream.
  RunResources{*executable_, *queue_}.warn_of_overflow();
  queue_->use_stream(stream);
  try {
    run_segments(nullptr);
  } catch (...) {
    queue_->release_stream();
    throw;
  }
  queue_->release_stream();
}

void Context::State::synchronize() {
  const BoundSegment* last = std::exchange(finished_, nullptr);
  RunResources{*executable_, *queue_}.synchronize();
  finished_ = last;
}

void Context::State::wait_for_checks() {
  // The first call waits for a whole run. Only a context that asks pays for the mark.
  if (marks_checks_ && queue_->has_passed_checks()) return;
  marks_checks_ = executable_->segments.size() == 1 && !states_;
  synchronize();
}

Outputs Context::State::outputs() {
  synchronize();
  if (finished_ == nullptr)
    fail("there are no outputs: no run of the current inputs has succeeded");
  if (outputs_were_taken_) fail("there are no outputs: run_on_device has returned them");
  Outputs result;
  for (size_t i = 0; i < executable_->schedule.outputs.size(); ++i) {
    if (!is_returned(i)) continue;
    const Operand& operand = executable_->schedule.outputs[i];
    Tensor tensor(operand.type, evaluate(operand.shape, finished_->symbols));
    queue_->download(tensor.data(), finished_->address_of(operand), tensor.byte_count());
    result.emplace(executable_->graph.outputs()[i].name, std::move(tensor));
  }
  return result;
}

TensorView Context::State::output_on_device(size_t output) const {
  const Operand& operand = executable_->schedule.outputs[output];
  return {operand.type, evaluate(operand.shape, finished_->symbols), finished_->address_of(operand),
          Location::device};
}

int64_t Context::State::known_output_bytes() const {
  check_requirements(executable_->segments.front(), symbols_);
  int64_t total = 0;
  for (const Operand& output : executable_->schedule.outputs) {
    if (symbols_needed(output.shape) > std::ssize(symbols_)) continue;
    auto bytes = static_cast<int64_t>(element_bytes(output.type));
    for (const Dim& size : output.shape) bytes = checked_multiply(bytes, size.evaluate(symbols_));
    total = checked_add(total, bytes);
  }
  return total;
}

bool Context::State::is_binding_cheaper_than_copying() const {
  // Binding a step takes about as long as copying this much.
  constexpr int64_t bytes_for_each_step = 32 << 10;
  int64_t bytes = output_bytes_;
  for (const Value* input : executable_->graph.inputs()) {
    bytes = checked_add(bytes, static_cast<int64_t>(input_bytes(*input, symbols_)));
  }
  return bytes >
         least_borrowed_bytes + bytes_for_each_step * std::ssize(executable_->schedule.steps);
}

Outputs Context::State::run(const Inputs& inputs) {
  set_inputs(inputs);
  if (!borrows_inputs_ || output_bytes_ < least_borrowed_bytes) {
    enqueue(std::nullopt);
    return outputs();
  }
  Outputs result;
  for (const auto& [name, pooled] : run_on_device(std::nullopt)) {
    const TensorView& view = pooled.view();
    const auto owner = std::make_shared<DeviceTensor>(pooled);
    result.emplace(name, Tensor(view.type, view.shape, {owner, const_cast<void*>(view.data)}));
  }
  return result;
}

NamedShapes Context::State::output_shapes() {
  if (!has_inputs_) fail("the context has no inputs; call set_inputs first");
  if (finished_ == nullptr) symbols_.resize(executable_->graph.input_symbol_count());
  return output_shapes_of(*executable_, symbols_);
}

DeviceOutputs Context::State::run_on_device(std::optional<void*> stream) {
  if (!has_inputs_) fail("the context has no inputs; call set_inputs first");
  finished_ = nullptr;
  symbols_.resize(executable_->graph.input_symbol_count());
  DeviceOutputs result;
  const auto make_room = [&](size_t output) {
    const Operand& operand = executable_->schedule.outputs[output];
    const DeviceTensor tensor = pool_->allocate(operand.type, evaluate(operand.shape, symbols_));
    result.emplace(executable_->graph.outputs()[output].name, tensor);
    const TensorView& view = tensor.view();
    return OutputBuffer{const_cast<void*>(view.data),
                        product(view.shape) * element_bytes(view.type), view.location};
  };
  check_requirements(executable_->segments.front(), symbols_);
  OutputBuffers buffers = output_buffers_;
  std::vector<size_t> sized_by_data;
  for (size_t i = 0; i < executable_->schedule.outputs.size(); ++i) {
    if (!is_returned(i)) continue;
    if (symbols_needed(executable_->schedule.outputs[i].shape) > std::ssize(symbols_)) {
      sized_by_data.push_back(i);
    } else {
      buffers.emplace(executable_->graph.outputs()[i].name, make_room(i));
    }
  }
  try {
    bind_outputs(buffers);
    enqueue(stream);
    for (const size_t i : sized_by_data) {
      const OutputBuffer room = make_room(i);
      const void* source = finished_->address_of(executable_->schedule.outputs[i]);
      queue_->copy_on_device(room.data, source, room.bytes);
    }
    synchronize();
  } catch (...) {
    bind_outputs(output_buffers_);
    throw;
  }
  bind_outputs(output_buffers_);
  outputs_were_taken_ = true;
  return result;
}

std::vector<double> Context::State::time(int runs) {
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    times.push_back(queue_->milliseconds_of([&] { enqueue(std::nullopt); }));
  }
  synchronize();
  return times;
}

std::vector<StepTime> Context::State::profile(int runs) {
  if (runs < 1) fail("a profile needs at least one run, not {}", runs);
  enqueue(std::nullopt);
  StepTimes times;
  for (int run = 0; run < runs; ++run) run_segments(&times);
  synchronize();
  std::vector<StepTime> result;
  for (auto& [number, samples] : times) {
    const Step& step = executable_->schedule.steps[number];
    std::ranges::sort(samples);
    result.push_back({step.origins.front().name, kind_of(step),
                      executable_->variant_for(number, symbols_).tactic, summary_of(step),
                      samples[samples.size() / 2], number});
    for (const Origin& origin : step.origins) result.back().nodes.push_back(origin.name);
    add_costs(result.back(), *executable_, symbols_);
    result.back().number = executable_->listed_number(number);
  }
  return result;
}

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Context::State& Context::state() {
  if (!state_) fail("the context has been moved from");
  return *state_;
}

Outputs Context::run(const Inputs& inputs) { return state().run(inputs); }

DeviceOutputs Context::run_on_device(std::optional<void*> stream) {
  return state().run_on_device(stream);
}

void Context::set_outputs(const OutputBuffers& buffers) { state().set_outputs(buffers); }

void Context::set_working_memory(void* memory, size_t bytes) {
  state().set_working_memory(memory, bytes);
}

void Context::reset_states() { state().reset_states(); }
NamedShapes Context::output_shapes() { return state().output_shapes(); }
void* Context::stream() { return state().stream(); }
void Context::set_inputs(const Inputs& inputs) { state().set_inputs(inputs); }
void Context::enqueue(std::optional<void*> stream) { state().enqueue(stream); }
void Context::cancel() { state().cancel(); }
void Context::synchronize() { state().synchronize(); }
void Context::wait_for_checks() { state().wait_for_checks(); }
Outputs Context::outputs() { return state().outputs(); }
std::vector<double> Context::time(int runs) { return state().time(runs); }
std::vector<StepTime> Context::profile(int runs) { return state().profile(runs); }

}  // namespace ingot
