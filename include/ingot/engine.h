#pragma once

#include <filesystem>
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
};

struct StepTime {
  std::string name;
  std::string kind;
  std::string tactic;
  /// Its sizes and fused work.
  std::string summary;
  double milliseconds = 0;
};

using Inputs = std::map<std::string, TensorView>;
using Outputs = std::map<std::string, Tensor>;

/// The working memory for runs of one engine. Use one context per thread or stream.
class INGOT_API Context {
 public:
  class State;
  explicit Context(std::unique_ptr<State> state);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// `set_inputs`, `enqueue` and `outputs` in one call.
  Outputs run(const Inputs& inputs);

  /// Checks the inputs and keeps them for later runs. Host arrays are copied now. Device arrays
  /// are read by each run, and must stay alive until the last one has finished.
  void set_inputs(const Inputs& inputs);
  /// Starts a run. On a GPU it is queued on `stream`, a `cudaStream_t`, or else on the context's
  /// own stream. On the CPU it has finished when the call returns.
  void enqueue(std::optional<void*> stream = std::nullopt);
  /// Waits for the last run, and reports any fault that it met.
  void synchronize();
  /// Waits for the last run and copies its outputs to the host.
  Outputs outputs();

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
  class State;
  explicit Engine(std::shared_ptr<State> state);

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// "cpu" or "cuda:N".
  std::string device() const;

  /// Runs on a context from the engine's own pool.
  Outputs run(const Inputs& inputs) const;
  Context create_context() const;

  /// Replaces `path` atomically.
  void save(const std::filesystem::path& path) const;
  /// A JSON description: inputs, outputs, target, rewrites and steps.
  std::string inspect() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace ingot
