// Engines, which hold a compiled model, and the contexts that run them.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingot/export.h"
#include "ingot/tensor.h"

namespace ingot {

/// One of an engine's inputs or outputs.
struct TensorInfo {
  std::string name;
  DataType type = DataType::undefined;
  /// -1 marks a dynamic dimension.
  std::vector<int64_t> shape;
  /// For each dimension, its name or formula if it is dynamic, else empty.
  std::vector<std::string> dimension_names;
  /// The shape that an input was tuned for. Empty for outputs.
  std::vector<int64_t> typical_shape;
  /// The range of shapes that an input takes, with -1 for no upper bound. Empty for outputs.
  std::vector<int64_t> min_shape;
  std::vector<int64_t> max_shape;
};

struct StepTime {
  std::string name;
  std::string kind;
  std::string tactic;
  /// Its sizes and fused work.
  std::string summary;
  double milliseconds = 0;
  /// Its position among the steps that `Engine::inspect` lists.
  int number = 0;
  /// The multiplications and additions of its convolution or matrix products, as they are defined.
  double operations = 0;
  /// Its operands and weights, each counted once.
  uint64_t bytes_moved = 0;
  /// The intermediate results that are alive while it runs.
  uint64_t bytes_in_use = 0;
  /// The model's nodes that it stands for.
  std::vector<std::string> nodes;
};

/// The caller's memory for one output, which is stored dense and row-major from its start.
struct OutputBuffer {
  void* data = nullptr;
  size_t bytes = 0;
  Location location = Location::host;
  /// In place of `data` and `bytes`: each run calls it once the output's size is known, and writes
  /// to the address that it returns. This serves outputs whose sizes depend on data.
  std::function<void*(const std::vector<int64_t>& shape, size_t bytes)> provide;
};

/// A dense row-major array in the memory of an engine's device. Copies share the elements, which
/// a later run may overwrite once the last copy is gone.
class INGOT_API DeviceTensor {
 public:
  class INGOT_HIDDEN Pool;

  /// It can be an input of later runs.
  const TensorView& view() const { return view_; }
  Tensor to_host() const;

 private:
  TensorView view_;
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<void> memory_;
};

using Inputs = std::map<std::string, TensorView>;
using Outputs = std::map<std::string, Tensor>;
using DeviceOutputs = std::map<std::string, DeviceTensor>;
using OutputBuffers = std::map<std::string, OutputBuffer>;
using NamedShapes = std::map<std::string, std::vector<int64_t>>;

/// The output with this name, which shares its elements with the one in `outputs`. If there is
/// none, it throws an `Error` that lists the names, where `outputs.at` throws `std::out_of_range`.
INGOT_API Tensor output_named(const Outputs& outputs, const std::string& name);
INGOT_API DeviceTensor output_named(const DeviceOutputs& outputs, const std::string& name);

/// The working memory for runs of one engine. Use one context per thread or stream.
class INGOT_API Context {
 public:
  class INGOT_HIDDEN State;
  explicit Context(std::unique_ptr<State> state);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// `set_inputs`, `enqueue` and `outputs` in one call.
  Outputs run(const Inputs& inputs);

  /// Checks the inputs and keeps them for later runs. Host arrays are copied now. Device arrays
  /// are read by each run, and must stay alive until the last one has finished.
  void set_inputs(const Inputs& inputs);
  /// Makes later runs write these outputs into the caller's memory, which must stay alive until
  /// the last one has finished. A buffer may be the memory of an input. A run fails if a buffer is
  /// too small, and on a GPU it blocks if one is on the host.
  void set_outputs(const OutputBuffers& buffers);
  /// Makes later runs keep their intermediate results in the caller's memory on the engine's
  /// device, aligned to 256 bytes. Contexts that never run at once can share it. A run fails if it
  /// is too small; see `Engine::working_bytes`. Null returns to the context's own.
  void set_working_memory(void* memory, size_t bytes);
  /// Returns the states of `BuildOptions::states` to their start. Inputs must then be set again.
  void reset_states();
  /// Starts a run. On a GPU it is queued on `stream`, a `cudaStream_t`, or else on the context's
  /// own stream. On the CPU it has finished when the call returns.
  void enqueue(std::optional<void*> stream = std::nullopt);
  /// Waits for the last run, and reports any fault that it met.
  void synchronize();
  /// Reports the same faults, but may return once the last step that could meet one has run. The
  /// outputs are then ready only for later work on the run's stream.
  void wait_for_checks();
  /// Makes the current run, or else the next, end with an error. Any thread may call it. A CPU
  /// stops after its current step, and a GPU when the host next has a part, as between a loop's
  /// trips.
  void cancel();
  /// Waits for the last run, and copies to the host those outputs that have no buffer.
  Outputs outputs();
  /// As `enqueue` and `outputs`, but the outputs stay on the engine's device.
  DeviceOutputs run_on_device(std::optional<void*> stream = std::nullopt);
  /// For the current inputs. A size that depends on their values is -1 until a run has started.
  NamedShapes output_shapes();
  /// The `cudaStream_t` whose earlier work the next run will wait for. Null on the CPU.
  void* stream();

  /// Runs the current inputs `runs` times and returns the time of each in milliseconds, without
  /// transfers. A GPU's runs are timed on the device.
  std::vector<double> time(int runs);
  /// The median time of each step on the current inputs.
  std::vector<StepTime> profile(int runs = 20);

 private:
  State& state();
  std::unique_ptr<State> state_;
};

/// A compiled model. It is immutable, cheap to copy, and safe to use from many threads.
class INGOT_API Engine {
 public:
  class INGOT_HIDDEN State;
  explicit Engine(std::shared_ptr<State> state);

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// "cpu" or "cuda:N".
  std::string device() const;
  /// What they were in the `BuildOptions`.
  const std::map<std::string, std::string>& metadata() const;
  const std::map<std::string, std::string>& states() const;

  /// Runs on a context from the engine's own pool. An engine with states needs one of the caller's.
  Outputs run(const Inputs& inputs) const;
  Context create_context() const;
  /// What inputs of these shapes give, with -1 for a size that depends on their values.
  NamedShapes output_shapes(const NamedShapes& input_shapes) const;
  /// The working memory for inputs of these shapes. Loops, branches and the steps after a size
  /// that depends on data are not counted, as they always have memory of their own.
  size_t working_bytes(const NamedShapes& input_shapes) const;

  /// Replaces `path` atomically.
  void save(const std::filesystem::path& path) const;
  void save(std::ostream& stream) const;
  /// A JSON description: inputs, outputs, target, rewrites and steps.
  std::string inspect() const;
  /// The ranges that calibration found, in the format of TensorRT's calibration caches.
  std::string calibration_cache() const;
  /// Writes the rewritten graph as an ONNX model. Large weights go into `path` + ".data".
  void export_onnx(const std::filesystem::path& path) const;

 private:
  friend State;

  std::shared_ptr<State> state_;
};

}  // namespace ingot
