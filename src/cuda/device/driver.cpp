#include "cuda/device/driver.h"

#include <array>

namespace ingot::cuda {
namespace {

/// What drivers of any age have.
struct AnyDriver {
  Library library{"libcuda.so.1", "nvcuda.dll"};
  INGOT_IMPORT(init, cuInit);
  INGOT_IMPORT(version, cuDriverGetVersion);
  INGOT_IMPORT(device_count, cuDeviceGetCount);
};

std::optional<AnyDriver> any_driver() {
  try {
    return AnyDriver();
  } catch (const Error&) {
    return std::nullopt;
  }
}

Driver recent_driver() {
  constexpr int oldest_version = 12000;
  if (const int version = driver_cuda_version(); version > 0 && version < oldest_version) {
    fail("NVIDIA's driver is for CUDA {}; install R525 or later", cuda_release_name(version));
  }
  return {};
}

}  // namespace

int driver_cuda_version() {
  int version = 0;
  const std::optional<AnyDriver> found = any_driver();
  return found && found->version(&version) == CUDA_SUCCESS ? version : 0;
}

std::string cuda_release_name(int version) {
  return text("{}.{}", version / 1000, version % 1000 / 10);
}

int gpu_count() {
  int count = 0;
  const std::optional<AnyDriver> found = any_driver();
  return found && found->init(0) == CUDA_SUCCESS && found->device_count(&count) == CUDA_SUCCESS
             ? count
             : 0;
}

const Driver& driver() {
  static const Driver functions = recent_driver();
  return functions;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver().error_text(result, &reason);
  fail("CUDA could not {}: {}", action, reason != nullptr ? reason : "unknown error");
}

Target Target::typical(int arch) {
  constexpr int64_t kib = 1024;
  if (arch == 90 || arch == 100) return {arch, 132, 227 * kib, 50 * kib * kib};
  if (arch == 80) return {arch, 108, 163 * kib, 40 * kib * kib};
  return {arch, 60, (arch < 80 ? 64 : 99) * kib, 4 * kib * kib};
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the driver.
Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (is_pushed_) driver().pop_context(&popped);
}

Gpu::Gpu(int gpu_number) : number(gpu_number) {
  check(driver().init(0), "start");
  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  if (number >= count) fail("there is no cuda:{}, as this machine has {} GPUs", number, count);
  CUdevice device = 0;
  check(driver().device_get(&device, number), "open the GPU");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().device_attribute(&value, which, device), "query the GPU");
    return value;
  };
  std::array<char, 256> product{};
  check(driver().device_name(product.data(), product.size() - 1, device), "query the GPU");
  name = product.data();
  target = {10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
            attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)};
  // Never released: creating a context again takes far longer than loading an engine does.
  check(driver().retain_context(&context_, device), "create a context");
}

Memory Gpu::allocate(size_t bytes) const {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  const CUresult result = driver().allocate(&address, std::max<size_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("the GPU has no room for {} more bytes", bytes);
  check(result, "allocate memory");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers.
  return owned(reinterpret_cast<void*>(address), *this,
               [](void* memory) { driver().free(device_pointer(memory)); });
}

void Gpu::check_address(const void* address, size_t bytes) const {
  const Scope scope(*this);
  for (const CUdeviceptr end : {device_pointer(address), device_pointer(address) + bytes - 1}) {
    int owner = -1;
    if (driver().pointer_attribute(&owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, end) !=
        CUDA_SUCCESS) {
      fail("its {} bytes are not all in GPU memory", bytes);
    }
    if (owner != number) fail("it is on cuda:{}, but the engine is on cuda:{}", owner, number);
  }
}

std::shared_ptr<CUfunc_st> Gpu::load_function(const std::string& code, const char* entry) const {
  const Scope scope(*this);
  CUmodule loaded = nullptr;
  check(driver().load_module(&loaded, code.data()), "load a kernel");
  const auto module = owned(loaded, *this, driver().unload_module);
  CUfunction function = nullptr;
  check(driver().module_function(&function, loaded, entry), "find a kernel");
  // The limit belongs to the function, which launches of different sizes share.
  int static_bytes = 0;
  check(driver().function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
        "query a kernel");
  const int dynamic_bytes = static_cast<int>(target.shared_bytes_per_block) - static_bytes;
  check(driver().set_function_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                        dynamic_bytes),
        "reserve shared memory");
  return {module, function};
}

}  // namespace ingot::cuda
