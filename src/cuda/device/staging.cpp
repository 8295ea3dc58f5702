#include "cuda/device/staging.h"

#include <algorithm>
#include <cstring>

namespace ingot::cuda {
namespace {

constexpr size_t chunk_bytes = 512 << 10;

bool is_pinned(const void* address) {
  unsigned type = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* answer = &type;
  // The call for one attribute fails for ordinary memory, which compute-sanitizer reports.
  check(driver().pointer_attributes(1, &attribute, &answer, device_pointer(address)),
        "query an array");
  return type == CU_MEMORYTYPE_HOST;
}

/// A large array that its owner has pinned moves faster directly, though the call must then wait.
bool needs_no_staging(const void* host, size_t bytes) {
  return bytes > chunk_bytes && is_pinned(host);
}

void copy_on_host(void* to, const void* from, size_t bytes, CUstream stream) {
  check(driver().synchronize_stream(stream), "finish a run");
  std::memcpy(to, from, bytes);
}

}  // namespace

Staging::Staging(const Gpu& gpu)
    : gpu_(gpu), memory_(gpu.allocate_mapped(chunks_.size() * chunk_bytes)) {
  for (size_t i = 0; i < chunks_.size(); ++i) {
    chunks_[i] = {static_cast<char*>(memory_.get()) + i * chunk_bytes,
                  gpu.create_event(CU_EVENT_DISABLE_TIMING)};
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the driver.
Staging::~Staging() {
  if (!gpu_.is_alive()) return;
  const Gpu::Scope scope(gpu_);
  for (const Chunk& chunk : chunks_) driver().synchronize_event(chunk.done.get());
}

Staging::Chunk& Staging::free_chunk() {
  Chunk& chunk = chunks_[next_++ % chunks_.size()];
  check(driver().synchronize_event(chunk.done.get()), "finish a copy");
  return chunk;
}

void Staging::upload(void* to, const void* from, size_t bytes, CUstream stream) {
  constexpr const char* action = "copy to the GPU";
  if (gpu_.target.shares_host_memory && is_pinned(to)) return copy_on_host(to, from, bytes, stream);
  if (needs_no_staging(from, bytes)) {
    check(driver().copy_to_device(device_pointer(to), from, bytes, stream), action);
    return check(driver().synchronize_stream(stream), action);
  }
  for (size_t offset = 0; offset < bytes; offset += chunk_bytes) {
    const size_t count = std::min(chunk_bytes, bytes - offset);
    const Chunk& chunk = free_chunk();
    std::memcpy(chunk.memory, static_cast<const char*>(from) + offset, count);
    check(driver().copy_to_device(device_pointer(to) + offset, chunk.memory, count, stream),
          action);
    check(driver().record_event(chunk.done.get(), stream), action);
  }
}

void Staging::download(void* to, const void* from, size_t bytes, CUstream stream) {
  constexpr const char* action = "copy from the GPU";
  if (gpu_.target.shares_host_memory && is_pinned(from))
    return copy_on_host(to, from, bytes, stream);
  if (needs_no_staging(to, bytes)) {
    check(driver().copy_to_host(to, device_pointer(from), bytes, stream), action);
    return check(driver().synchronize_stream(stream), action);
  }
  const auto request = [&](size_t offset) {
    const Chunk& chunk = free_chunk();
    const size_t count = std::min(chunk_bytes, bytes - offset);
    check(driver().copy_to_host(chunk.memory, device_pointer(from) + offset, count, stream),
          action);
    check(driver().record_event(chunk.done.get(), stream), action);
    return &chunk;
  };
  const Chunk* coming = request(0);
  for (size_t offset = 0; offset < bytes; offset += chunk_bytes) {
    const Chunk* arrived = coming;
    if (offset + chunk_bytes < bytes) coming = request(offset + chunk_bytes);
    check(driver().synchronize_event(arrived->done.get()), action);
    std::memcpy(static_cast<char*>(to) + offset, arrived->memory,
                std::min(chunk_bytes, bytes - offset));
  }
}

}  // namespace ingot::cuda
