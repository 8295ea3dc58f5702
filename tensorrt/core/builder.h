// Turns a network and a config into an engine.
#pragma once

#include <functional>

#include "core/engine.h"
#include "core/network.h"

namespace ingot::tensorrt {

struct Calibrator {
  /// It counts only for a network with an implicit batch.
  int64_t batch_size = 1;
  bool is_minmax = false;
  /// The address of each input on the device, or none at the end.
  std::function<std::vector<void*>(const std::vector<std::string>& names)> next_batch;
  /// Empty if there is none.
  std::function<std::string()> read_cache;
  std::function<void(const std::string&)> write_cache;
};

/// What becomes of layers' precisions.
enum class Constraints { ignored, preferred, obeyed };

struct BuilderConfig {
  /// Each flag allows a type.
  bool allows_int8 = false;
  bool allows_fp8 = false;
  bool allows_fp16 = false;
  bool allows_bf16 = false;
  bool allows_tf32 = true;
  Constraints constraints = Constraints::ignored;
  bool uses_cache = true;
  /// TensorRT's, from 0 to 5.
  int optimization_level = 3;
  int64_t max_batch = 1;
  std::vector<Profile> profiles;
  std::optional<Profile> calibration_profile;
  std::optional<Calibrator> calibrator;
  Allocator allocator;
  ProgressHandler progress;
};

/// Whether the three shapes have one rank, and no size falls from one to the next.
bool is_rising(const ShapeRange& range);
/// Adds the timings to those on disk. A cache that is not Ingot's gets a warning and false.
bool import_timing_cache(const std::string& content, const LogHandler& log);

std::shared_ptr<CudaEngine> build_engine(NetworkDefinition& network, const BuilderConfig& config,
                                         const LogHandler& log);

}  // namespace ingot::tensorrt
