// TensorRT's execution context, which works on bare addresses.
#pragma once

#include <functional>
#include <span>

#include "core/engine.h"

namespace ingot::tensorrt {

class ExecutionContext {
 public:
  /// Gives the address for an output once its size is known. `current` is the one that was set.
  using OutputAllocator = std::function<void*(void* current, const Sizes& shape, size_t bytes)>;
  using Profiler = std::function<void(const std::string& layer, double milliseconds)>;

  explicit ExecutionContext(std::shared_ptr<const CudaEngine> source);
  ExecutionContext(const ExecutionContext&) = delete;
  ~ExecutionContext();

  int64_t profile() const { return profile_; }
  /// It forgets the shapes of dynamic inputs, unless the new profile has them too.
  void set_profile(int64_t number);

  // Tensors go by their index in the engine.

  void set_input_shape(size_t index, const Sizes& shape);
  /// The inputs that are dynamic and have no shape yet.
  std::vector<size_t> inputs_without_shape() const;
  /// A size is -1 while an input's shape is missing, or if it depends on data.
  Sizes shape(size_t index);
  /// -1 if it is not known.
  int64_t bytes_of(size_t index);
  void set_address(size_t index, void* address);
  void* address(size_t index) const { return addresses_[index]; }
  /// Takes the active profile's part of an array of bindings.
  void set_bindings(std::span<void* const> bindings);
  void set_output_allocator(size_t index, OutputAllocator allocator);

  /// What the current shapes need.
  size_t working_bytes() const;
  /// Shapes that need more than `bytes` use the context's own memory.
  void set_working_memory(void* memory, size_t bytes);

  /// For an engine with an implicit batch. Others have theirs in their shapes, and ignore this.
  void set_batch(int64_t batch);
  /// Without a GPU, the stream plays no part.
  void enqueue(void* stream);
  void synchronize() { context_.synchronize(); }
  /// Runs the last inputs again, step by step.
  void report_times(const Profiler& profiler);

  /// The context whose run is being queued on this thread, if any.
  static ExecutionContext* current();

  const std::shared_ptr<const CudaEngine> engine;
  /// Each plugin's clone for this context, by the plugin's address.
  std::map<const void*, std::shared_ptr<void>> plugin_clones;

 private:
  NamedShapes input_shapes() const;
  const NamedShapes& output_shapes();
  void check_ready() const;
  void bind_outputs();
  void bind_working_memory();
  void note_new_shapes();

  Context context_;
  int64_t profile_ = 0;
  /// With an implicit batch, they start with it.
  std::vector<Sizes> shapes_;
  std::optional<NamedShapes> output_shapes_;
  std::vector<void*> addresses_;
  std::map<size_t, OutputAllocator> allocators_;
  /// Whether `context_` has the current shapes and addresses.
  bool is_bound_ = false;
  std::span<std::byte> offered_memory_;
  void* memory_in_use_ = nullptr;
  bool is_memory_checked_ = true;
};

}  // namespace ingot::tensorrt
