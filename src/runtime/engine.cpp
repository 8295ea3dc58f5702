#include <ostream>

#include "runtime/context_state.h"
#include "runtime/engine_state.h"
#include "runtime/input_check.h"

namespace ingot {
namespace {

/// States have the shapes that they start from.
SymbolValues symbols_for(const Executable& executable, const NamedShapes& input_shapes) {
  if (executable.states.empty()) return check_input_shapes(executable, input_shapes);
  const std::unique_ptr<Queue> queue = executable.backend->create_queue();
  const States states(executable, executable.states, *queue);
  return check_input_shapes(executable, states.with_first_shapes(input_shapes));
}

template <class Value>
const Value& find_output(const std::map<std::string, Value>& outputs, const std::string& name) {
  if (const auto found = outputs.find(name); found != outputs.end()) return found->second;
  const std::string names = quoted_names(outputs, [](const auto& entry) { return entry.first; });
  fail("there is no output called {}; {}", in_quotes(name),
       outputs.empty() ? "the run returned none" : "the outputs are " + names);
}

}  // namespace

Tensor output_named(const Outputs& outputs, const std::string& name) {
  return find_output(outputs, name);
}

DeviceTensor output_named(const DeviceOutputs& outputs, const std::string& name) {
  return find_output(outputs, name);
}

const std::shared_ptr<const Executable>& Engine::State::runnable() const {
  if (!executable) fail("the engine can be saved, but not run: {}", obstacle);
  return executable;
}

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
std::string Engine::device() const { return state_->device; }
const std::map<std::string, std::string>& Engine::metadata() const { return state_->metadata; }
const std::map<std::string, std::string>& Engine::states() const { return state_->states; }
std::string Engine::inspect() const { return state_->description; }
void Engine::save(const std::filesystem::path& path) const { state_->file.copy_to(path); }

void Engine::save(std::ostream& stream) const {
  state_->file.read_checked([&](std::string_view chunk) {
    if (!(stream << chunk)) fail("cannot save the engine: the stream takes no more");
  });
}

Context Engine::create_context() const {
  return Context(std::make_unique<Context::State>(state_->runnable()));
}

NamedShapes Engine::output_shapes(const NamedShapes& input_shapes) const {
  const Executable& executable = *state_->runnable();
  return output_shapes_of(executable, symbols_for(executable, input_shapes));
}

size_t Engine::working_bytes(const NamedShapes& input_shapes) const {
  const Executable& executable = *state_->runnable();
  const std::unique_ptr<Queue> queue = executable.backend->create_queue();
  return SegmentCache(executable, executable.segments.front(), *queue)
      .working_bytes(symbols_for(executable, input_shapes));
}

Outputs Engine::run(const Inputs& inputs) const {
  if (!state_->runnable()->states.empty()) {
    fail("the engine has states, which stay in a context; create one, and run on that");
  }
  std::unique_lock lock(state_->pool_mutex);
  if (state_->idle_contexts.empty()) {
    state_->idle_contexts.emplace_back(std::make_unique<Context::State>(state_->runnable(), true));
  }
  Context context = std::move(state_->idle_contexts.back());
  state_->idle_contexts.pop_back();
  lock.unlock();
  Outputs result = context.run(inputs);
  lock.lock();
  state_->idle_contexts.push_back(std::move(context));
  return result;
}

}  // namespace ingot
