#include "cuda/backend.h"

#include "os/os.h"

namespace ingot::cuda {
namespace {

constexpr const char* reason = "this Ingot was built without CUDA's headers";

}  // namespace

std::shared_ptr<Backend> make_backend(const BackendOptions& /*options*/) {
  fail("no GPU can be used, because {}", reason);
}

/// A driver is the best sign that is left.
bool has_gpu() {
  return os::load_library("libcuda.so.1", false) != nullptr ||
         os::load_library("nvcuda.dll", false) != nullptr;
}

int usable_gpu_count() { return 0; }

std::vector<Finding> diagnose() { return {{"CUDA", reason, false}}; }

}  // namespace ingot::cuda
