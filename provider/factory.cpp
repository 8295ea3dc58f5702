// The library's entry points, and the factory through which ONNX Runtime finds the provider.
#include <span>

#include "provider.h"

namespace ingot::provider {
namespace {

/// The GPUs come first, as a session that asks for the provider by name takes the first device.
OrtStatus* list_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                        size_t count, OrtEpDevice** offered, size_t room,
                        size_t* offered_count) noexcept {
  *offered_count = 0;
  const auto offer = [&](const OrtHardwareDevice* device) {
    Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr,
                                                     &offered[*offered_count]));
    return offered[(*offered_count)++];
  };
  return as_status([&] {
    for (const auto& gpu : Gpu::all()) {
      if (*offered_count + 1 >= room) break;
      Ort::ThrowOnError(
          Ort::GetEpApi().EpDevice_AddAllocatorInfo(offer(gpu->hardware), gpu->memory_info));
    }
    for (const OrtHardwareDevice* device : std::span(devices, count)) {
      if (room == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU)
        continue;
      offer(device);
      break;
    }
  });
}

OrtStatus* create_provider(OrtEpFactory* /*factory*/, const OrtHardwareDevice* const* devices,
                           const OrtKeyValuePairs* const* /*metadata*/, size_t count,
                           const OrtSessionOptions* session, const OrtLogger* logger,
                           OrtEp** provider) noexcept {
  return as_status([&] {
    if (count != 1) throw std::runtime_error("a session takes one of Ingot's devices, not several");
    Gpu* chosen = nullptr;
    for (const auto& gpu : Gpu::all()) {
      if (gpu->hardware == devices[0]) chosen = gpu.get();
    }
    *provider = new Provider(session, logger, chosen);
  });
}

OrtEpFactory factory{
    .ort_version_supported = ORT_API_VERSION,
    .GetName = [](const OrtEpFactory*) noexcept { return provider_name; },
    .GetVendor = [](const OrtEpFactory*) noexcept { return "Ingot"; },
    .GetSupportedDevices = list_devices,
    .CreateEp = create_provider,
    .ReleaseEp = [](OrtEpFactory*,
                    OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); },
    .GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; },
    .GetVersion = [](const OrtEpFactory*) noexcept { return ingot_version(); },
    .CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                          OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator =
          memory != nullptr
              ? Gpu::with_memory(Ort::GetApi().GetEpApi()->MemoryInfo_GetMemoryDevice(memory))
              : nullptr;
      return nullptr;
    },
    .ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {},
    .CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = Gpu::transfers();
      return nullptr;
    },
    .IsStreamAware = [](const OrtEpFactory*) noexcept { return false; }};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" {

[[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*name*/,
                                                            const OrtApiBase* base,
                                                            const OrtLogger* /*logger*/,
                                                            OrtEpFactory** factories, size_t room,
                                                            size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL,
                                         "Ingot was built for a later ONNX Runtime than this one");
  }
  Ort::InitApi(api);
  *count = room > 0 ? 1 : 0;
  if (room > 0) factories[0] = &factory;
  return nullptr;
}

[[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) {
  return nullptr;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace ingot::provider
