// A GPU as ONNX Runtime sees it: a device with an allocator, and copies to and from it.
#pragma once

#include <mutex>

#include "handles.h"

namespace ingot::provider {

class Gpu : public OrtAllocator {
 public:
  explicit Gpu(uint32_t gpu_number);

  /// They live as long as the process.
  static const std::vector<std::unique_ptr<Gpu>>& all();
  /// Null for any other memory.
  static Gpu* with_memory(const OrtMemoryDevice* memory);
  static OrtDataTransferImpl* transfers();

  /// "cuda:N".
  std::string name() const;
  /// The GPU is opened at its first use, as that takes time and memory.
  IngotDevice* device();

  const uint32_t number;
  const Ort::MemoryInfo memory_info;
  OrtHardwareDevice* hardware = nullptr;

 private:
  std::once_flag is_open_;
  Handle<IngotDevice> device_;
};

}  // namespace ingot::provider
