// Opens the back end that a device's name stands for.
#pragma once

#include "runtime/engine_file.h"

namespace ingot {

struct DeviceRequest {
  /// As in `BuildOptions`.
  std::string device;
  std::string arch;
  int threads = 0;
  Precision precision = Precision::fp32;
  DiskCache cache;
  /// Whether "auto" should pass over a GPU that cannot compile kernels.
  bool needs_compiler = true;
  bool uses_vendor_libraries = false;
  bool allows_winograd = true;
};

/// With "auto", says which device it took, and why.
std::shared_ptr<Backend> open_device(const DeviceRequest& request);

/// Makes the back end take its memory from the caller's allocator, if there is one.
void use_allocator(Backend& backend, const Allocator& allocator);

}  // namespace ingot
