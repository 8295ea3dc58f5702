#include "runtime/context_state.h"
#include "runtime/engine_state.h"

namespace ingot {

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
std::string Engine::device() const { return state_->device; }
std::string Engine::inspect() const { return state_->description; }
void Engine::save(const std::filesystem::path& path) const { state_->file.copy_to(path); }

Context Engine::create_context() const {
  if (!state_->executable) fail("the engine can be saved, but not run: {}", state_->obstacle);
  return Context(std::make_unique<Context::State>(state_->executable));
}

Outputs Engine::run(const Inputs& inputs) const {
  std::unique_lock lock(state_->pool_mutex);
  if (state_->idle_contexts.empty()) state_->idle_contexts.push_back(create_context());
  Context context = std::move(state_->idle_contexts.back());
  state_->idle_contexts.pop_back();
  lock.unlock();
  Outputs result = context.run(inputs);
  lock.lock();
  state_->idle_contexts.push_back(std::move(context));
  return result;
}

}  // namespace ingot
