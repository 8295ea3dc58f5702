// The part of a context that serves its states.
#include "runtime/context_state.h"
#include "runtime/input_check.h"

namespace ingot {
namespace {

std::vector<bool> steps_that_no_state_needs(const Schedule& schedule, const States& states) {
  std::vector<bool> is_needed(schedule.buffers.size());
  for (size_t output = 0; output < schedule.outputs.size(); ++output) {
    if (states.holds_output(output)) is_needed[schedule.outputs[output].buffer] = true;
  }
  std::vector<bool> skipped(schedule.steps.size(), true);
  for (size_t number = skipped.size(); number-- > 0;) {
    const Step& step = schedule.steps[number];
    for (const Operand& output : step.outputs) {
      if (is_needed[output.buffer]) skipped[number] = false;
    }
    if (skipped[number]) continue;
    for (const Operand& input : step.inputs) is_needed[input.buffer] = true;
  }
  return skipped;
}

}  // namespace

void Context::State::place_states() {
  // The last run may have changed their shapes, while the caller's inputs have stayed.
  if (states_->update_shapes(all_inputs_)) {
    has_inputs_ = false;
    check_inputs(*executable_, all_inputs_, symbols_);
    has_inputs_ = true;
  }
  check_requirements(executable_->segments.front(), symbols_);
  states_->prepare(symbols_);
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!states_->holds_input(i)) continue;
    InputSlot& slot = slots_[i];
    const Value& input = *executable_->graph.inputs()[i];
    slot.bytes = input_bytes(input, symbols_);
    const Ints& shape = all_inputs_.at(input.name).shape;
    if (slot.bytes != product(shape) * element_bytes(input.type)) {
      fail("the state {} has the shape {}, but these inputs need {}. Reset the states first",
           in_quotes(input.name), shape, evaluate(input.shape, symbols_));
    }
    addresses_[i] = states_->address_of_input(i);
    slot.repeats.clear();
    if (slot.can_be_direct || slot.bytes == 0) continue;
    // An output is a view of it, and must not change when the state is replaced.
    slot.repeats.push_back({staging_of(slot), addresses_[i], slot.bytes});
    addresses_[i] = slot.repeats[0].to;
  }
}

void Context::State::advance_states() {
  // A state that is copied from an output needs the whole run's bookkeeping.
  if (executable_->segments.size() > 1 || !states_->are_all_in_place())
    return enqueue(std::nullopt);
  if (!run_for_states_) {
    run_for_states_.emplace(*executable_, RunResources{*executable_, *queue_},
                            steps_that_no_state_needs(executable_->schedule, *states_));
  }
  queue_->use_stream(std::nullopt);
  start_run();
  run_for_states_->run(symbols_, addresses_, {copies_});
  states_->advance();
}

void Context::State::reset_states() {
  if (!states_) return;
  has_inputs_ = false;
  states_->reset();
  bind_outputs(output_buffers_);
}

void Context::State::freeze_state(const std::string& input) {
  states_->freeze(input);
  bind_outputs(output_buffers_);
}

}  // namespace ingot
