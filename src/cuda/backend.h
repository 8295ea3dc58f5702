// The entry point of the CUDA back end.
#pragma once

#include "core/disk_cache.h"
#include "ingot/diagnosis.h"
#include "plan/backend.h"

namespace ingot::cuda {

struct BackendOptions {
  /// By default, that of the calling thread's CUDA context, or else the first.
  std::optional<int> gpu_number;
  /// Such as "sm_90". If no such GPU is here, the back end can compile but not run.
  std::string arch;
  /// How FP32 activations are stored, and whether tensor cores may round them.
  DataType activation_type = DataType::float32;
  bool allows_tf32 = false;
  /// Whether a missing NVRTC is an error now, and not only when a kernel must be compiled.
  bool needs_compiler = true;
  DiskCache cache;
  /// Whether cuBLASLt and cuDNN are opened, which takes a moment, to offer their tactics.
  bool uses_vendor_libraries = true;
  /// See `BuildOptions::winograd`. Only cuDNN has such kernels.
  bool allows_winograd = true;
};

/// Throws, with the reason, if the GPU cannot be used.
std::shared_ptr<Backend> make_backend(const BackendOptions& options);

/// Whether the machine has one, usable or not.
bool has_gpu();
/// Of those whose driver is recent enough.
int usable_gpu_count();
std::vector<Finding> diagnose();

}  // namespace ingot::cuda
