// Pinned memory through which host arrays travel.
#pragma once

#include <array>

#include "cuda/device/driver.h"

namespace ingot::cuda {

/// A ring of chunks, so that the host copies one while the GPU moves another. Its GPU must be
/// current during each call.
class Staging {
 public:
  explicit Staging(const Gpu& gpu);
  Staging(const Staging&) = delete;
  ~Staging();

  /// Returns once `from` has been read, which is before the bytes arrive.
  void upload(void* to, const void* from, size_t bytes, CUstream stream);
  void download(void* to, const void* from, size_t bytes, CUstream stream);

 private:
  struct Chunk {
    char* memory = nullptr;
    /// Follows the GPU's last use of the memory.
    std::shared_ptr<CUevent_st> done;
  };

  Chunk& free_chunk();

  const Gpu& gpu_;
  std::array<Chunk, 8> chunks_;
  Memory memory_;
  size_t next_ = 0;
};

}  // namespace ingot::cuda
