// Building engines from models, loading them, and adding plans to them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ingot/allocator.h"
#include "ingot/calibration.h"
#include "ingot/engine.h"
#include "ingot/export.h"
#include "ingot/plugin_source.h"
#include "ingot/progress.h"
#include "ingot/shape_range.h"

namespace ingot {

struct BuildOptions {
  /// "auto", "cpu", "cuda" or "cuda:N". "reference" runs the model as it is written, on the plain
  /// kernels that all others are tested against.
  std::string device = "auto";
  /// "fp32", "tf32", "fp16", "bf16", "int8", "fp8" or "mixed".
  std::string precision = "fp32";
  /// A dynamic dimension that is not mentioned stays dynamic, with no upper bound.
  std::map<std::string, ShapeRange> shapes;
  /// 0 times nothing, 1 times a shortlist of tactics, 2 times them all.
  int opt_level = 1;
  /// The most threads that the build and each run work on, the caller's among them. 0 means the
  /// cores that this process may use. Engines with the same number share their worker threads.
  int threads = 0;
  /// Whether engines, timings and compiled kernels are kept on disk between builds.
  bool cache = true;
  /// A GPU architecture such as "sm_90". With `opt_level` 0 the build then needs no GPU.
  std::string arch;
  /// Whether cuBLASLt and cuDNN, where installed, compete with Ingot's kernels.
  bool vendor_kernels = true;
  /// Names of rewrites to switch off.
  std::vector<std::string> disabled_rewrites;
  /// No tactics are timed after this long; steps that are left take the cost model's choice.
  std::optional<double> time_budget_seconds;
  ProgressHandler progress;
  Plugins plugins;
  /// Inner tensors of the model that become outputs too. "*" stands for all.
  std::vector<std::string> extra_outputs;

  /// For "int8", "fp8" and "mixed". With "fp16", samples show which values must stay in FP32.
  CalibrationOptions calibration;
  /// Names of nodes, in which * and ? are wildcards, each with "fp32", "wide" or "8-bit". The last
  /// wins.
  std::vector<std::pair<std::string, std::string>> layer_precisions;
  /// For "mixed": the least error within this multiple of the all-INT8 engine's latency.
  std::optional<double> latency_factor;
  /// For "mixed": the least latency within this error.
  std::optional<double> max_error;
  /// For "mixed". By default, the relative error of the worst slice of any output.
  ErrorMetric error_metric;

  /// Whether convolutions and linear layers may use Winograd's methods, which save multiplications.
  /// Their rounding error follows the largest input nearby, so a pixel of 1e9 among ordinary ones
  /// spoils neighbouring outputs, and an infinite one makes them NaN. The engine keeps this choice.
  bool winograd = true;
  /// "int4" or "int8" rounds the weights of linear layers to that, and embedding tables to INT8.
  /// Activations keep their `precision`, so no calibration is needed. Empty leaves the weights be.
  std::string weights;
  /// Any texts that the engine is to keep; see `Engine::metadata`.
  std::map<std::string, std::string> metadata;
  Allocator allocator;
  /// Tensors that stay in a context from run to run: from an input to the output that replaces it.
  /// The engine lists neither. A state starts as zeros, or empty if it grows, and an input with its
  /// name sets it.
  std::map<std::string, std::string> states;
  /// For some inputs and outputs, how the engine differs from the model, in words with spaces
  /// between them: "float32", "float16", "bfloat16" or "uint8"; "channels_last"; and "mean:A,B,C"
  /// and "std:A,B,C". The model has (value - mean) / std. `shapes` are the engine's.
  std::map<std::string, std::string> io_formats;
};

/// Those of the `BuildOptions` that decide a plan. The rest are fixed in an engine.
struct PlanOptions {
  std::string device = "auto";
  int opt_level = 1;
  int threads = 0;
  bool cache = true;
  std::string arch;
  bool vendor_kernels = true;
  std::optional<double> time_budget_seconds;
  ProgressHandler progress;
  Plugins plugins;
};

struct LoadOptions {
  /// "auto" means the kind of device that the engine was built for, if there is one.
  std::string device = "auto";
  /// The most threads that loading and each run work on, as in `BuildOptions`.
  int threads = 0;
  /// Refuses an engine that has no plan for this device and this build of Ingot.
  bool strict = false;
  /// Compiles GPU kernels afresh, and does not trust the machine code in the file.
  bool ignore_stored_code = false;
  /// Those that the engine was built with. No file can make Ingot load a library.
  Plugins plugins;
  Allocator allocator;
};

/// Compiles an ONNX model. Throws `Error` if one of its files is overwritten while it is read.
INGOT_API Engine build(const std::filesystem::path& model, const BuildOptions& options = {});
INGOT_API Engine build(std::span<const std::byte> model, const BuildOptions& options = {});

/// Opens what `Engine::save` wrote. Throws `Error` if the file is overwritten while it is read.
/// Once it is loaded, the engine runs whatever becomes of the file.
INGOT_API Engine load(const std::filesystem::path& engine, const LoadOptions& options = {});
INGOT_API Engine load(std::span<const std::byte> engine, const LoadOptions& options = {});
/// Reads the stream to its end.
INGOT_API Engine load(std::istream& engine, const LoadOptions& options = {});

/// The engine with a plan for one more target, which replaces any that it had for that target.
/// The file is left as it is; save the result.
INGOT_API Engine add_plan(const std::filesystem::path& engine, const PlanOptions& options = {});

/// Whether the file starts as an engine does.
INGOT_API bool is_engine_file(const std::filesystem::path& path);
/// What `Engine::inspect` gave when the engine was built. It needs no particular device.
INGOT_API std::string inspect(const std::filesystem::path& engine);

INGOT_API std::string version();

}  // namespace ingot
