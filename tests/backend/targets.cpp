#include "backend/targets.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "os/os.h"

namespace ingot::test {
namespace {

/// Asks the driver, not Ingot, so that a broken back end fails instead of being skipped.
bool driver_finds_a_gpu() {
  for (const char* name : {"libcuda.so.1", "nvcuda.dll"}) {
    void* driver = os::load_library(name, false);
    void* init = driver != nullptr ? os::find_symbol(driver, "cuInit") : nullptr;
    if (init == nullptr) continue;
    // Any other result than these two, such as a mismatch of versions, is a GPU that does not work.
    constexpr int stub_library = 34;
    constexpr int no_device = 100;
    const int result = reinterpret_cast<int (*)(unsigned)>(init)(0);
    return result != stub_library && result != no_device;
  }
  return false;
}

std::string lack_of_gpu() {
  static const bool has_gpu = driver_finds_a_gpu();
  return has_gpu ? lack_of_cuda() : "there is no GPU";
}

/// Shards of one run may share their kernels through the folder INGOT_TEST_KERNELS.
Target gpu_target(const char* name, cuda::BackendOptions options) {
  if (const auto folder = os::environment("INGOT_TEST_KERNELS")) {
    options.cache = DiskCache(os::path_of(*folder));
  }
  return {name, lack_of_gpu, [options] { return cuda::make_backend(options); }};
}

Target cpu_target(cpu::Isa isa) {
  return {text("cpu_{}", isa),
          [isa] { return cpu::is_supported(isa) ? "" : text("this CPU does not have {}", isa); },
          [isa] { return cpu::make_backend(2, isa); }};
}

std::string lack_of_bfloat() {
  static const bool has_bfloat = cpu::make_bfloat_backend(1) != nullptr;
  return has_bfloat ? "" : "this CPU does not have AVX-512 BF16";
}

}  // namespace

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets{
      cpu_target(cpu::Isa::portable),
      cpu_target(cpu::Isa::avx2),
      cpu_target(cpu::Isa::avx512),
      {"cpu_bf16", lack_of_bfloat, [] { return cpu::make_bfloat_backend(2); }},
      cpu_target(cpu::Isa::neon),
      gpu_target("cuda_fp32", {}),
      gpu_target("cuda_tf32", {.allows_tf32 = true}),
      gpu_target("cuda_fp16", {.activation_type = DataType::float16}),
      gpu_target("cuda_bf16", {.activation_type = DataType::bfloat16}),
  };
  return targets;
}

std::string lack_of_cuda() { return INGOT_HAS_CUDA ? "" : "this build has no CUDA back end"; }

std::string lack_of_nvrtc() {
  if (std::string lack = lack_of_cuda(); !lack.empty()) return lack;
  try {
    cuda::make_backend({.arch = "sm_90"});
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    if (!reason.ends_with("is not installed, or not on the library path")) throw;
    return error.what();
  }
  return {};
}

}  // namespace ingot::test
