#include "core/execution_context.h"

#include <algorithm>
#include <utility>

namespace ingot::tensorrt {
namespace {

thread_local ExecutionContext* running_context = nullptr;

class Running {
 public:
  explicit Running(ExecutionContext* context) : outer_(std::exchange(running_context, context)) {}
  Running(const Running&) = delete;
  ~Running() { running_context = outer_; }

 private:
  ExecutionContext* outer_;
};

bool is_within(const Sizes& shape, const ShapeRange& range) {
  if (shape.size() != range.min.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_too_large = range.max[axis] >= 0 && shape[axis] > range.max[axis];
    if (shape[axis] < range.min[axis] || is_too_large) return false;
  }
  return true;
}

}  // namespace

ExecutionContext::ExecutionContext(std::shared_ptr<const CudaEngine> source)
    : engine(std::move(source)),
      context_(engine->engine.create_context()),
      addresses_(engine->tensors.size()) {
  for (const TensorInfo& input : engine->engine.inputs()) shapes_.push_back(input.shape);
  set_batch(1);
}

ExecutionContext::~ExecutionContext() {
  // It waits for the last run, which may still use the plugins' clones.
  const Context finished = std::move(context_);
}

ExecutionContext* ExecutionContext::current() { return running_context; }

void ExecutionContext::note_new_shapes() {
  output_shapes_.reset();
  is_bound_ = false;
  is_memory_checked_ = false;
}

void ExecutionContext::set_profile(int64_t number) {
  engine->check_profile(number);
  if (std::exchange(profile_, number) == number) return;
  for (size_t i = 0; i < shapes_.size(); ++i) {
    if (!is_within(shapes_[i], engine->range_of(i, number))) shapes_[i] = engine->tensors[i].shape;
  }
  note_new_shapes();
}

void ExecutionContext::set_input_shape(size_t index, const Sizes& shape) {
  const std::string& name = engine->tensors[index].name;
  if (!engine->is_input(index)) refuse(quote(name), " is an output, so its shape cannot be set");
  Sizes whole = shape;
  if (engine->has_implicit_batch()) whole.insert(whole.begin(), shapes_[index][0]);
  const ShapeRange& range = engine->range_of(index, profile_);
  if (!is_within(whole, range)) {
    refuse("in profile ", profile_, ", input ", quote(name), " takes shapes from ",
           engine->visible(range.min), " to ", engine->visible(range.max), ", not ", shape);
  }
  if (std::exchange(shapes_[index], whole) != whole) note_new_shapes();
}

void ExecutionContext::set_batch(int64_t batch) {
  if (!engine->has_implicit_batch()) return;
  if (batch < 1 || batch > engine->notes.max_batch) {
    refuse("the batch is ", batch, ", but the engine takes 1 to ", engine->notes.max_batch);
  }
  for (Sizes& shape : shapes_) {
    if (std::exchange(shape.at(0), batch) != batch) note_new_shapes();
  }
}

std::vector<size_t> ExecutionContext::inputs_without_shape() const {
  std::vector<size_t> missing;
  for (size_t i = 0; i < shapes_.size(); ++i) {
    if (is_dynamic(shapes_[i])) missing.push_back(i);
  }
  return missing;
}

NamedShapes ExecutionContext::input_shapes() const {
  NamedShapes shapes;
  for (size_t i = 0; i < shapes_.size(); ++i) shapes[engine->tensors[i].name] = shapes_[i];
  return shapes;
}

const NamedShapes& ExecutionContext::output_shapes() {
  if (!output_shapes_) output_shapes_ = engine->engine.output_shapes(input_shapes());
  return *output_shapes_;
}

Sizes ExecutionContext::shape(size_t index) {
  const TensorInfo& tensor = engine->tensors[index];
  if (engine->is_input(index)) return engine->visible(shapes_[index]);
  const bool is_known = inputs_without_shape().empty();
  return engine->visible(is_known ? output_shapes().at(tensor.name) : tensor.shape);
}

int64_t ExecutionContext::bytes_of(size_t index) {
  if (!inputs_without_shape().empty()) return -1;
  const TensorInfo& tensor = engine->tensors[index];
  const Sizes& whole = engine->is_input(index) ? shapes_[index] : output_shapes().at(tensor.name);
  if (is_dynamic(whole)) return -1;
  return volume({volume(whole), static_cast<int64_t>(element_bytes(tensor.type))});
}

void ExecutionContext::set_address(size_t index, void* address) {
  if (std::exchange(addresses_[index], address) != address) is_bound_ = false;
}

void ExecutionContext::set_bindings(std::span<void* const> bindings) {
  // One that has no more than a single profile's part is taken to be for the active profile.
  const size_t count = addresses_.size();
  const size_t first = bindings.size() > count ? profile_ * count : 0;
  for (size_t i = 0; i < count; ++i) {
    set_address(i, first + i < bindings.size() ? bindings[first + i] : nullptr);
  }
}

void ExecutionContext::set_output_allocator(size_t index, OutputAllocator allocator) {
  if (engine->is_input(index)) refuse(quote(engine->tensors[index].name), " is not an output");
  allocators_.erase(index);
  if (allocator) allocators_[index] = std::move(allocator);
  is_bound_ = false;
}

size_t ExecutionContext::working_bytes() const {
  return engine->engine.working_bytes(input_shapes());
}

void ExecutionContext::set_working_memory(void* memory, size_t bytes) {
  const std::span offered(static_cast<std::byte*>(memory), memory != nullptr ? bytes : 0);
  if (offered.data() == offered_memory_.data() && offered.size() == offered_memory_.size()) return;
  context_.set_working_memory(offered.data(), offered.size());
  offered_memory_ = offered;
  memory_in_use_ = memory;
  is_memory_checked_ = false;
}

void ExecutionContext::bind_working_memory() {
  if (is_memory_checked_ || offered_memory_.empty()) return;
  // A smaller shape may take another tactic, and that a larger workspace.
  void* memory = working_bytes() <= offered_memory_.size() ? offered_memory_.data() : nullptr;
  if (memory != memory_in_use_) context_.set_working_memory(memory, offered_memory_.size());
  memory_in_use_ = memory;
  is_memory_checked_ = true;
}

void ExecutionContext::check_ready() const {
  for (const size_t index : inputs_without_shape()) {
    refuse("nothing is run, as the dynamic input ", quote(engine->tensors[index].name),
           " has no shape; set it first");
  }
}

void ExecutionContext::bind_outputs() {
  const Location location = engine->is_on_gpu() ? Location::device : Location::host;
  OutputBuffers buffers;
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const std::string& name = engine->tensors[i].name;
    if (allocators_.contains(i)) {
      const auto provide = [this, i](const Sizes& shape, size_t bytes) {
        return allocators_.at(i)(addresses_[i], engine->visible(shape), bytes);
      };
      buffers[name] = {.location = location, .provide = provide};
      continue;
    }
    const int64_t bytes = bytes_of(i);
    if (bytes < 0) refuse("the size of ", quote(name), " depends on data; set an output allocator");
    if (addresses_[i] == nullptr && bytes > 0) {
      refuse("nothing is run, as ", quote(name), " has no address");
    }
    if (!engine->is_input(i)) buffers[name] = {addresses_[i], static_cast<size_t>(bytes), location};
  }
  context_.set_outputs(buffers);
}

void ExecutionContext::enqueue(void* stream) {
  const bool is_on_gpu = engine->is_on_gpu();
  if (!is_bound_) {
    check_ready();
    bind_outputs();
  }
  bind_working_memory();
  // Each run reads a GPU's arrays afresh, but the host's are copied when they are set.
  if (!is_bound_ || !is_on_gpu) {
    Inputs inputs;
    for (size_t i = 0; i < shapes_.size(); ++i) {
      const TensorInfo& input = engine->tensors[i];
      inputs[input.name] = {input.type, shapes_[i], addresses_[i],
                            is_on_gpu ? Location::device : Location::host};
    }
    context_.set_inputs(inputs);
  }
  is_bound_ = true;
  const Running running(this);
  context_.enqueue(is_on_gpu ? std::optional(stream) : std::nullopt);
}

void ExecutionContext::report_times(const Profiler& profiler) {
  if (!is_bound_) refuse("there is no run to report on");
  const auto outputs = std::span(addresses_).subspan(shapes_.size());
  for (size_t i = 0; i < shapes_.size(); ++i) {
    if (addresses_[i] == nullptr || std::ranges::count(outputs, addresses_[i]) == 0) continue;
    refuse("a profile runs the engine again, but an output has overwritten the input ",
           quote(engine->tensors[i].name));
  }
  const Running running(this);
  for (const StepTime& step : context_.profile(1)) profiler(step.name, step.milliseconds);
}

}  // namespace ingot::tensorrt
