#include "cuda/device/driver.h"

#include <array>

#include "os/os.h"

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
  if (const int version = driver_cuda_version(); version > 0 && version < oldest_cuda_version) {
    fail("NVIDIA's driver is for CUDA {}; install R525 or later", cuda_release_name(version));
  }
  return {};
}

/// Null unless the calling thread has a context.
std::pair<CUcontext, CUdevice> current_context_and_device() {
  CUcontext context = nullptr;
  CUdevice device = 0;
  if (driver().current_context(&context) != CUDA_SUCCESS || context == nullptr ||
      driver().context_device(&device) != CUDA_SUCCESS) {
    return {};
  }
  return {context, device};
}

/// 0 if nothing is allocated there.
uint64_t allocation_id(CUdeviceptr address) {
  uint64_t id = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  void* answer = &id;
  return driver().pointer_attributes(1, &attribute, &answer, address) == CUDA_SUCCESS ? id : 0;
}

std::string assembled(const Gpu& gpu, std::string ptx) {
  const Gpu::Scope scope(gpu);
  CUlinkState state = nullptr;
  check(driver().create_link(0, nullptr, nullptr, &state), "assemble PTX");
  const auto link = owned(state, gpu, driver().destroy_link);
  check(driver().add_to_link(state, CU_JIT_INPUT_PTX, ptx.data(), ptx.size(), "kernel", 0, nullptr,
                             nullptr),
        "assemble PTX");
  void* code = nullptr;
  size_t bytes = 0;
  check(driver().complete_link(state, &code, &bytes), "assemble PTX");
  return {static_cast<const char*>(code), bytes};
}

/// The card, held to the instructions and the shared memory of an earlier architecture.
Target as_earlier_architecture(const Gpu& gpu, const std::string& name) {
  const Target& card = gpu.target;
  Target target{Architecture::named(name)};
  if (target.arch >= card.arch || target.has_wgmma) {
    fail("INGOT_CUDA_PTX_ARCH is {}, but must be earlier than the GPU's sm_{}, and not sm_90",
         in_quotes(name), card.arch);
  }
  target.shared_bytes_per_block =
      std::min(target.shared_bytes_per_block, card.shared_bytes_per_block);
  target.multiprocessors = card.multiprocessors;
  target.l2_bytes = card.l2_bytes;
  target.assemble = std::bind_front(assembled, gpu);
  target.assembled_arch = card.arch;
  return target;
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

int current_gpu() { return gpu_count() > 0 ? current_context_and_device().second : 0; }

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
  target = {Architecture::numbered(10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                   attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))};
  target.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target.shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  target.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  target.shares_host_memory = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) == 1;
  open_context(device);
  open_witness();
  if (const auto earlier = os::environment("INGOT_CUDA_PTX_ARCH")) {
    target = as_earlier_architecture(*this, *earlier);
  }
}

void Gpu::open_witness() {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  check(driver().allocate(&address, 1), "allocate memory");
  witness_address_ = address;
  witness_id_ = allocation_id(address);
  witness_ =
      owned(&witness_address_, *this, [address](void* /*unused*/) { driver().free(address); });
}

bool Gpu::is_alive() const { return allocation_id(witness_address_) == witness_id_; }

void Gpu::open_context(CUdevice device) {
  if (const auto [context, owner] = current_context_and_device(); context && owner == device) {
    context_ = context;
  }
  // The caller may release the primary context, so that is retained even if it is current.
  unsigned flags = 0;
  int is_active = 0;
  check(driver().primary_context_state(device, &flags, &is_active), "query the GPU");
  if (context_ != nullptr && is_active == 0) return;
  CUcontext primary = nullptr;
  // Never released: creating a context again takes far longer than loading an engine does.
  check(driver().retain_context(&primary, device), "create a context");
  if (context_ == nullptr) context_ = primary;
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

Memory Gpu::allocate_mapped(size_t bytes) const {
  const Scope scope(*this);
  void* address = nullptr;
  check(driver().allocate_host(&address, std::max<size_t>(bytes, 1), CU_MEMHOSTALLOC_DEVICEMAP),
        "pin memory");
  return owned(address, *this, driver().free_host);
}

std::shared_ptr<CUevent_st> Gpu::create_event(unsigned flags) const {
  const Scope scope(*this);
  CUevent event = nullptr;
  check(driver().create_event(&event, flags), "create an event");
  return owned(event, *this, driver().destroy_event);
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
