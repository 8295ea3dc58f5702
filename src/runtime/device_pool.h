// The memory behind `DeviceTensor`s.
#pragma once

#include <mutex>

#include "ingot/engine.h"
#include "plan/backend.h"

namespace ingot {

/// Reuses what callers have dropped: a GPU's allocator is slow, a CPU pays a page fault for each
/// new page, and an address that comes back can be written in place.
class DeviceTensor::Pool : public std::enable_shared_from_this<Pool> {
 public:
  /// It keeps at most `most_idle` blocks that nobody uses.
  Pool(std::shared_ptr<Backend> backend, size_t most_idle)
      : backend_(std::move(backend)), most_idle_(most_idle) {}

  DeviceTensor allocate(DataType type, Ints shape);
  void download(Tensor& to, const void* from);

 private:
  struct Block {
    Memory memory;
    size_t bytes = 0;
  };

  Block take(size_t bytes);

  const std::shared_ptr<Backend> backend_;
  const size_t most_idle_;
  std::mutex mutex_;
  std::vector<Block> idle_;
  std::unique_ptr<Queue> download_queue_;
};

}  // namespace ingot
