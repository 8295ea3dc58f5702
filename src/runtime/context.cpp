#include <algorithm>
#include <utility>

#include "ops/node_builder.h"
#include "runtime/context_state.h"
#include "runtime/host_steps.h"
#include "runtime/input_check.h"

namespace ingot {

Context::State::State(std::shared_ptr<const Executable> executable)
    : executable_(std::move(executable)),
      queue_(executable_->backend->create_queue()),
      slots_(executable_->graph.inputs().size()) {
  for (const Executable::Segment& segment : executable_->segments) {
    segments_.emplace_back(*executable_, segment, *queue_);
  }
  for (const Memory& constant : executable_->constants) addresses_.push_back(constant.get());
}

Context::State::~State() {
  try {
    queue_->wait();
  } catch (const Error& error) {
    log(LogLevel::warning, "a run failed after its context was dropped: {}", error.what());
  }
}

void Context::State::place_input(size_t index, const TensorView& view) {
  InputSlot& slot = slots_[index];
  slot.bytes = product(view.shape) * element_bytes(view.type);
  slot.copied_from = nullptr;
  if (view.location == Location::device && slot.bytes > 0) {
    // Reading in place needs a binding of its own, which only pays for an address that comes back.
    const bool is_aligned = reinterpret_cast<uintptr_t>(view.data) % buffer_alignment == 0;
    if (is_aligned && std::ranges::count(slot.recent_addresses, view.data) > 0) {
      addresses_[index] = const_cast<void*>(view.data);
      return;
    }
    std::shift_right(slot.recent_addresses.begin(), slot.recent_addresses.end(), 1);
    slot.recent_addresses.front() = slot.copied_from = view.data;
  }
  if (!slot.staging || slot.bytes > slot.capacity) {
    slot.staging.reset();
    slot.staging = executable_->backend->allocate(slot.bytes);
    slot.capacity = slot.bytes;
  }
  addresses_[index] = slot.staging.get();
  if (view.location == Location::host) queue_->upload(slot.staging.get(), view.data, slot.bytes);
}

void Context::State::set_inputs(const Inputs& inputs) {
  has_inputs_ = false;
  finished_ = nullptr;
  check_inputs(*executable_, inputs, symbols_);
  for (size_t i = 0; i < slots_.size(); ++i) {
    place_input(i, inputs.at(executable_->graph.inputs()[i]->name));
  }
  has_inputs_ = true;
}

template <class LaunchSegment>
void Context::State::run_segments(const LaunchSegment& launch) {
  if (!has_inputs_) fail("the context has no inputs; call set_inputs first");
  finished_ = nullptr;
  for (size_t i = 0; i < slots_.size(); ++i) {
    InputSlot& slot = slots_[i];
    if (slot.copied_from == nullptr) continue;
    queue_->copy_on_device(addresses_[i], slot.copied_from, slot.bytes);
  }
  symbols_.resize(executable_->graph.input_symbol_count());
  const BoundSegment* bound = nullptr;
  for (size_t i = 0; i < segments_.size(); ++i) {
    if (bound != nullptr) {
      const Step& step = executable_->schedule.steps[executable_->segments[i].begin - 1];
      std::vector<void*> inputs;
      for (const Operand& input : step.inputs) inputs.push_back(bound->address_of(input));
      synchronize();
      discover_sizes(step, inputs, *queue_, symbols_);
    }
    bound = &segments_[i].bind(symbols_, bound != nullptr ? bound->addresses : addresses_);
    launch(*bound);
  }
  finished_ = bound;
  // A second run of the same device arrays shows that their addresses come back.
  for (size_t i = 0; i < slots_.size(); ++i) {
    InputSlot& slot = slots_[i];
    if (reinterpret_cast<uintptr_t>(slot.copied_from) % buffer_alignment != 0) continue;
    if (slot.copied_from != nullptr) {
      addresses_[i] = const_cast<void*>(std::exchange(slot.copied_from, nullptr));
    }
  }
}

void Context::State::enqueue(std::optional<void*> stream) {
  queue_->use_stream(stream);
  run_segments([](const BoundSegment& bound) {
    for (const Launch& launch : bound.joined) launch();
  });
}

void Context::State::synchronize() {
  const std::optional<int> faulty_step = queue_->wait();
  if (!faulty_step) return;
  finished_ = nullptr;
  const std::vector<Origin>& origins = executable_->schedule.steps.at(*faulty_step).origins;
  std::vector<std::string> suspects;
  for (const Origin& origin : origins) {
    if (origin.op_type.starts_with("Gather")) suspects.push_back(to_string(origin));
  }
  fail("{}: an index is out of range", join(suspects, " or "));
}

Outputs Context::State::outputs() {
  synchronize();
  if (finished_ == nullptr)
    fail("there are no outputs: no run of the current inputs has succeeded");
  Outputs result;
  for (size_t i = 0; i < executable_->schedule.outputs.size(); ++i) {
    const Operand& operand = executable_->schedule.outputs[i];
    Tensor tensor(operand.type, evaluate(operand.shape, finished_->symbols));
    queue_->download(tensor.data(), finished_->address_of(operand), tensor.byte_count());
    result.emplace(executable_->graph.outputs()[i].name, std::move(tensor));
  }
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
  std::map<int, std::vector<double>> times;
  for (int run = 0; run < runs; ++run) {
    run_segments([&](const BoundSegment& bound) {
      const std::vector<double> each = queue_->milliseconds_of_each(bound.launches);
      for (size_t i = 0; i < each.size(); ++i) times[bound.steps[i]].push_back(each[i]);
    });
  }
  synchronize();
  std::vector<StepTime> result;
  for (auto& [number, samples] : times) {
    const Step& step = executable_->schedule.steps[number];
    std::ranges::sort(samples);
    result.push_back({step.origins.front().name, kind_of(step),
                      executable_->variant_for(number, symbols_).tactic, summary_of(step),
                      samples[samples.size() / 2]});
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

Outputs Context::run(const Inputs& inputs) {
  set_inputs(inputs);
  enqueue();
  return outputs();
}

void Context::set_inputs(const Inputs& inputs) { state().set_inputs(inputs); }
void Context::enqueue(std::optional<void*> stream) { state().enqueue(stream); }
void Context::synchronize() { state().synchronize(); }
Outputs Context::outputs() { return state().outputs(); }
std::vector<double> Context::time(int runs) { return state().time(runs); }
std::vector<StepTime> Context::profile(int runs) { return state().profile(runs); }

}  // namespace ingot
