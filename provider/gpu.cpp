#include "gpu.h"

namespace ingot::provider {
namespace {

constexpr uint32_t nvidia = 0x10DE;

std::vector<std::unique_ptr<Gpu>>& gpus() {
  // Never destroyed: ONNX Runtime may free tensors while the process ends.
  static auto* const list = new std::vector<std::unique_ptr<Gpu>>;
  return *list;
}

bool is_on_host(const OrtMemoryDevice* memory) {
  return Ort::GetApi().GetEpApi()->MemoryDevice_GetDeviceType(memory) ==
         OrtMemoryInfoDeviceType_CPU;
}

bool can_copy(const OrtDataTransferImpl* /*self*/, const OrtMemoryDevice* from,
              const OrtMemoryDevice* to) noexcept {
  const auto is_known = [](const OrtMemoryDevice* memory) {
    return is_on_host(memory) || Gpu::with_memory(memory) != nullptr;
  };
  return is_known(from) && is_known(to) && !(is_on_host(from) && is_on_host(to));
}

void copy_tensor(const OrtValue* from, OrtValue* to) {
  Gpu* source = Gpu::with_memory(Ort::GetEpApi().Value_GetMemoryDevice(from));
  Gpu* target = Gpu::with_memory(Ort::GetEpApi().Value_GetMemoryDevice(to));
  const Ort::ConstValue tensor(from);
  check(ingot_device_copy((target != nullptr ? target : source)->device(),
                          Ort::UnownedValue(to).GetTensorMutableRawData(),
                          target != nullptr ? INGOT_DEVICE : INGOT_HOST, tensor.GetTensorRawData(),
                          source != nullptr ? INGOT_DEVICE : INGOT_HOST,
                          tensor.GetTensorSizeInBytes()));
}

OrtStatus* copy_tensors(OrtDataTransferImpl* /*self*/, const OrtValue** from, OrtValue** to,
                        OrtSyncStream** /*streams*/, size_t count) noexcept {
  return as_status([&] {
    for (size_t i = 0; i < count; ++i) copy_tensor(from[i], to[i]);
  });
}

/// ONNX Runtime takes null for a lack of memory.
void* allocate(OrtAllocator* self, size_t bytes) noexcept try {
  void* memory = nullptr;
  ingot_device_allocate(static_cast<Gpu*>(self)->device(), bytes, &memory);
  return memory;
} catch (const std::exception&) {
  return nullptr;
}

}  // namespace

Gpu::Gpu(uint32_t gpu_number)
    : OrtAllocator{.version = ORT_API_VERSION},
      number(gpu_number),
      memory_info("Ingot GPU", OrtMemoryInfoDeviceType_GPU, nvidia, gpu_number,
                  OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator) {
  Alloc = Reserve = allocate;
  Free = [](OrtAllocator* self, void* memory) {
    ingot_device_free(static_cast<Gpu*>(self)->device_.get(), memory);
  };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const Gpu*>(self)->memory_info;
  };
  // ONNX Runtime's own list may lack a GPU, and does not give CUDA's numbers.
  Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(OrtHardwareDeviceType_GPU, nvidia, number,
                                                         "NVIDIA", nullptr, &hardware));
}

const std::vector<std::unique_ptr<Gpu>>& Gpu::all() {
  for (size_t next = gpus().size(), count = ingot_gpu_count(); next < count; ++next) {
    gpus().push_back(std::make_unique<Gpu>(static_cast<uint32_t>(next)));
  }
  return gpus();
}

Gpu* Gpu::with_memory(const OrtMemoryDevice* memory) {
  const OrtEpApi& api = *Ort::GetApi().GetEpApi();
  const uint32_t wanted = api.MemoryDevice_GetDeviceId(memory);
  const bool is_ours = api.MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
                       api.MemoryDevice_GetVendorId(memory) == nvidia &&
                       api.MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_DEFAULT;
  return is_ours && wanted < gpus().size() ? gpus()[wanted].get() : nullptr;
}

OrtDataTransferImpl* Gpu::transfers() {
  static OrtDataTransferImpl functions{ORT_API_VERSION, [](OrtDataTransferImpl*) noexcept {},
                                       can_copy, copy_tensors};
  return gpus().empty() ? nullptr : &functions;
}

std::string Gpu::name() const { return "cuda:" + std::to_string(number); }

IngotDevice* Gpu::device() {
  std::call_once(is_open_,
                 [&] { device_ = created<IngotDevice>(ingot_device_open, name().c_str()); });
  return device_.get();
}

}  // namespace ingot::provider
