#include "runtime/device_pool.h"

#include <algorithm>
#include <bit>

#include "core/text.h"

namespace ingot {

DeviceTensor::Pool::Block DeviceTensor::Pool::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  // Blocks come in eight sizes to the octave, so that outputs that grow can reuse them too.
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, buffer_alignment);
  const size_t rounded = (bytes + step - 1) / step * step;
  const auto found = std::ranges::find(idle_, rounded, &Block::bytes);
  if (found == idle_.end()) {
    idle_.clear();  // The sizes have changed, and old ones must not pile up.
    return {backend_->allocate(rounded), rounded};
  }
  Block block = std::move(*found);
  idle_.erase(found);
  return block;
}

DeviceTensor DeviceTensor::Pool::allocate(DataType type, Ints shape) {
  const size_t bytes = Tensor(type, shape, nullptr).byte_count();
  Block block = take(std::max<size_t>(bytes, 1));
  void* address = block.memory.get();
  const auto give_back = [pool = shared_from_this(), block = std::move(block)](void*) {
    const std::lock_guard lock(pool->mutex_);
    if (pool->idle_.size() < pool->most_idle_) pool->idle_.push_back(block);
  };
  DeviceTensor tensor;
  tensor.view_ = {type, std::move(shape), address,
                  backend_->uses_host_memory() ? Location::host : Location::device};
  tensor.memory_ = Memory(address, give_back);
  tensor.pool_ = shared_from_this();
  return tensor;
}

void DeviceTensor::Pool::download(Tensor& to, const void* from) {
  const std::lock_guard lock(mutex_);
  if (!download_queue_) download_queue_ = backend_->create_queue();
  download_queue_->download(to.data(), from, to.byte_count());
}

Tensor DeviceTensor::to_host() const {
  if (!pool_) fail("the tensor is empty, as no run has made it");
  Tensor copy(view_.type, view_.shape);
  pool_->download(copy, view_.data);
  return copy;
}

}  // namespace ingot
