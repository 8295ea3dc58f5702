// Looks for each part that the CUDA back end needs or can use.
#include <limits>

#include "cuda/backend.h"
#include "cuda/device/compiler.h"
#include "cuda/device/driver.h"
#include "cuda/vendor/vendor_library.h"

namespace ingot::cuda {
namespace {

Finding looked_for(const std::string& subject, const std::function<std::string()>& find) {
  try {
    return {subject, find()};
  } catch (const Error& error) {
    return {subject, error.what(), false};
  }
}

std::string describe_driver() {
  driver();
  return "for CUDA " + cuda_release_name(driver_cuda_version());
}

}  // namespace

bool has_gpu() { return gpu_count() > 0; }

int usable_gpu_count() { return driver_cuda_version() >= oldest_cuda_version ? gpu_count() : 0; }

std::vector<Finding> diagnose() {
  std::vector<Finding> findings{looked_for("Driver", describe_driver)};
  int arch = std::numeric_limits<int>::max();
  for (int number = 0; number < std::max(gpu_count(), 1); ++number) {
    findings.push_back(looked_for(text("cuda:{}", number), [&] {
      const auto backend = make_backend({.gpu_number = number, .needs_compiler = false});
      arch = std::min(arch, Gpu(number).target.arch);
      return text("{}, {}", backend->hardware(), backend->target());
    }));
  }
  findings.push_back(looked_for("NVRTC", [&] { return compiler_version(arch); }));
  for (const VendorLibrary& library : Registered<VendorLibrary>::all()) {
    findings.push_back(looked_for(text("{} (optional)", library.name), library.version));
  }
  return findings;
}

}  // namespace ingot::cuda
