// The C interface's memory on a device.
#include <mutex>

#include "builder/devices.h"
#include "c_api/handles.h"
#include "cuda/backend.h"
#include "runtime/device_pool.h"

struct IngotDevice {
  explicit IngotDevice(const std::string& name)
      : backend(ingot::open_device({.device = name, .needs_compiler = false})),
        pool(std::make_shared<ingot::DeviceTensor::Pool>(backend, SIZE_MAX)),
        queue(backend->create_queue()) {}

  std::shared_ptr<ingot::Backend> backend;
  std::shared_ptr<ingot::DeviceTensor::Pool> pool;
  std::mutex mutex;
  std::unique_ptr<ingot::Queue> queue;
  std::map<const void*, ingot::DeviceTensor> allocated;
};

namespace ingot::c_api {

extern "C" {

INGOT_API size_t ingot_gpu_count(void) { return cuda::usable_gpu_count(); }

INGOT_API IngotStatus ingot_device_open(const char* name, IngotDevice** device) {
  return guarded(INGOT_LOAD_FAILED, [&] {
    required(device, "device") = nullptr;
    *device = new IngotDevice(text_of(name, "the name"));
  });
}

INGOT_API void ingot_device_destroy(IngotDevice* device) { delete device; }

INGOT_API IngotStatus ingot_device_allocate(IngotDevice* device, size_t bytes, void** memory) {
  return guarded(INGOT_RUN_FAILED, [&] {
    required(memory, "memory") = nullptr;
    const DeviceTensor block =
        required(device, "device").pool->allocate(DataType::uint8, {static_cast<int64_t>(bytes)});
    const std::lock_guard lock(device->mutex);
    device->allocated.emplace(block.view().data, block);
    *memory = const_cast<void*>(block.view().data);
  });
}

INGOT_API void ingot_device_free(IngotDevice* device, void* memory) {
  if (device == nullptr) return;
  const std::lock_guard lock(device->mutex);
  device->allocated.erase(memory);
}

INGOT_API IngotStatus ingot_device_copy(IngotDevice* device, void* to, int32_t to_location,
                                        const void* from, int32_t from_location, size_t bytes) {
  return guarded(INGOT_RUN_FAILED, [&] {
    const bool is_to_host = location_from(to_location) == Location::host;
    const bool is_from_host = location_from(from_location) == Location::host;
    if (is_to_host && is_from_host) throw InvalidArgument("neither side is on the device");
    const std::lock_guard lock(required(device, "device").mutex);
    if (bytes == 0) return;
    if (to == nullptr || from == nullptr) throw InvalidArgument("an address is null");
    if (is_to_host) return device->queue->download(to, from, bytes);
    if (is_from_host) {
      device->queue->start_upload(to, from, bytes);
    } else {
      device->queue->copy_on_device(to, from, bytes);
    }
    device->queue->wait();
  });
}

}  // extern "C"

}  // namespace ingot::c_api
