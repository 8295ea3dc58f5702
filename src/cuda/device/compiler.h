// Compiles kernels with NVRTC, through the cache.
#pragma once

#include <span>

#include "core/disk_cache.h"
#include "cuda/device/driver.h"
#include "cuda/device/source_digest.h"
#include "plan/backend.h"

namespace ingot::cuda {

struct KernelSource {
  /// The kernel's function.
  const char* entry;
  std::string text;

  /// Its name in a `CodeStore`, which stands for all that it is compiled from.
  std::string name() const;
};

/// The .cuh files and the formulas, which sources may include by their paths under src/.
std::span<const EmbeddedFile> embedded_kernel_files();

/// Throws if no NVRTC can compile for the architecture.
std::string compiler_version(int arch);

/// Adds machine code for each source to `code`: from the cache, or compiled on all cores.
void compile_kernels(const std::vector<KernelSource>& sources, const Target& target,
                     DiskCache& cache, const ProgressHandler& progress, CodeStore& code);

}  // namespace ingot::cuda
