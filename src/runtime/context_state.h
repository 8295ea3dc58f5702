// What a `Context` holds.
#pragma once

#include "ingot/engine.h"
#include "runtime/graph_run.h"
#include "runtime/output_buffers.h"
#include "runtime/states.h"

namespace ingot {

class Context::State {
 public:
  /// `borrows_inputs` promises that host arrays outlive the runs that they are set for, so that a
  /// CPU need not copy the large ones. Its `run` then also writes large outputs into memory that
  /// earlier ones have given back.
  explicit State(const std::shared_ptr<const Executable>& executable, bool borrows_inputs = false);
  /// With these states in place of the engine's own.
  State(std::shared_ptr<const Executable> executable, bool borrows_inputs,
        const StatePairs& states);
  ~State();

  void set_inputs(const Inputs& inputs);
  void set_outputs(const OutputBuffers& buffers);
  void set_working_memory(void* memory, size_t bytes);
  void enqueue(std::optional<void*> stream);
  /// As `enqueue`, but it may leave out the steps that no state needs, and so gives no outputs.
  void advance_states();
  void reset_states();
  void expect_cache_rows(int64_t rows) { states_->expect_rows(rows); }
  void freeze_state(const std::string& input);
  void synchronize();
  void wait_for_checks();
  void cancel() { queue_->cancel(); }
  Outputs outputs();
  /// Where the run that was just queued leaves it, until the next one.
  TensorView output_on_device(size_t output) const;
  std::unique_ptr<DeviceSampler> create_sampler(DataType logit_type) {
    return executable_->backend->create_sampler(*queue_, logit_type);
  }
  Outputs run(const Inputs& inputs);
  NamedShapes output_shapes();
  DeviceOutputs run_on_device(std::optional<void*> stream);
  void* stream() { return queue_->current_stream(); }
  std::vector<double> time(int runs);
  std::vector<StepTime> profile(int runs);

 private:
  struct InputSlot {
    /// The context's own copy.
    Memory staging;
    size_t capacity = 0;
    /// The caller's array, if that is on the device or borrowed.
    const void* device_array = nullptr;
    size_t bytes = 0;
    /// For an array on the device that is broadcast, the copies that fill `staging` in each run.
    std::vector<Copy> repeats;
    /// False if an output is a view of it, which writing another output must not change.
    bool can_be_direct = true;
  };

  void* staging_of(InputSlot& slot);
  // Where the back end `shares_host_memory`, kernels read large inputs and write large outputs
  // there.
  bool is_worth_sharing(size_t bytes) const;
  void* shared_memory(size_t buffer, size_t bytes);
  void share_outputs();
  /// Decides where the coming run reads its inputs and writes its outputs.
  void place_buffers();
  void place_input(size_t index, const TensorView& view);
  void place_broadcast_input(size_t index, const TensorView& view);
  /// Of the outputs whose sizes do not depend on data.
  int64_t known_output_bytes() const;
  bool is_binding_cheaper_than_copying() const;
  bool is_read_in_place(const MemoryRange& range) const;
  /// With `times`, each step is timed.
  void run_segments(StepTimes* times);
  /// Readies the symbols and addresses for the coming run.
  void start_run();
  void place_states();
  /// The caller's buffers, and those of the states.
  void bind_outputs(OutputBuffers buffers);
  /// Whether the caller gets the output as a new array.
  bool is_returned(size_t output) const;

  std::shared_ptr<const Executable> executable_;
  std::unique_ptr<Queue> queue_;
  std::vector<InputSlot> slots_;
  /// By buffer, with its size.
  std::map<size_t, std::pair<Memory, size_t>> shared_memory_;
  GraphRun run_;
  bool marks_checks_ = false;
  std::optional<States> states_;
  /// The current inputs with the states, of which only the shapes still count.
  Inputs all_inputs_;
  /// Made by the first `advance_states`.
  std::optional<GraphRun> run_for_states_;
  AddressSets address_sets_;
  bool borrows_inputs_;
  /// Whether the coming run works in borrowed arrays even if it has never seen their addresses.
  bool binds_at_once_ = false;
  /// `known_output_bytes` for the current inputs, where they are borrowed.
  int64_t output_bytes_ = 0;
  bool is_in_place_ = false;
  /// From the caller's device arrays, for the coming run.
  std::vector<Copy> copies_;
  OutputBuffers output_buffers_;
  OutputWriter output_writer_;
  std::shared_ptr<DeviceTensor::Pool> pool_;
  /// By buffer, for the constants, the current inputs, and outputs that are written in place.
  std::vector<void*> addresses_;
  SymbolValues symbols_;
  bool has_inputs_ = false;
  bool outputs_were_taken_ = false;
  /// The last segment of the last run, if that was started without an error.
  const BoundSegment* finished_ = nullptr;
};

}  // namespace ingot
