#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/engine.h"
#include "ingot/export.h"

namespace ingot {

/// The shapes that an input may take, and the one to tune for.
struct ShapeRange {
  std::vector<int64_t> min;
  std::vector<int64_t> opt;
  std::vector<int64_t> max;

  static ShapeRange fixed(const std::vector<int64_t>& shape) { return {shape, shape, shape}; }
};

/// Told how far a build has come. Throwing from it stops the build.
using ProgressHandler = std::function<void(std::string_view phase, size_t done, size_t total)>;

struct BuildOptions {
  /// "auto", "cpu", "cuda" or "cuda:N".
  std::string device = "auto";
  /// "fp32" or "fp16".
  std::string precision = "fp32";
  /// A dynamic dimension that is not mentioned stays dynamic, with no upper bound.
  std::map<std::string, ShapeRange> shapes;
  /// 0 times nothing, 1 times a shortlist of tactics, 2 times them all.
  int opt_level = 1;
  /// CPU threads; 0 means the cores that this process may use.
  int threads = 0;
  /// Whether timings and compiled kernels are kept on disk between builds.
  bool cache = true;
  /// A GPU architecture such as "sm_90". With `opt_level` 0 the build then needs no GPU.
  std::string arch;
  /// Whether cuBLASLt and cuDNN, where installed, compete with Ingot's kernels.
  bool vendor_kernels = true;
  /// Names of rewrites to switch off.
  std::vector<std::string> disabled_rewrites;
  ProgressHandler progress;
};

struct LoadOptions {
  /// "auto" means the kind of device that the engine was built for, if there is one.
  std::string device = "auto";
  int threads = 0;
};

/// Compiles an ONNX model.
INGOT_API Engine build(const std::filesystem::path& model, const BuildOptions& options = {});
INGOT_API Engine build(std::span<const std::byte> model, const BuildOptions& options = {});

/// Opens what `Engine::save` wrote.
INGOT_API Engine load(const std::filesystem::path& engine, const LoadOptions& options = {});
INGOT_API Engine load(std::span<const std::byte> engine, const LoadOptions& options = {});

/// Whether the file starts as an engine does.
INGOT_API bool is_engine_file(const std::filesystem::path& path);
/// What `Engine::inspect` gave when the engine was built. It needs no particular device.
INGOT_API std::string inspect(const std::filesystem::path& engine);

INGOT_API std::string version();

}  // namespace ingot
