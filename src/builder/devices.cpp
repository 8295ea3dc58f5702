#include "builder/devices.h"

#include <charconv>

#include "core/thread_pool.h"
#include "cpu/backend.h"
#include "cuda/backend.h"

namespace ingot {
namespace {

constexpr int most_threads = 1024;

std::optional<int> gpu_number(std::string_view device) {
  constexpr std::string_view prefix = "cuda:";
  if (device == "cuda" || device == "auto") return std::nullopt;
  if (device.starts_with(prefix)) {
    int number = 0;
    const char* end = device.data() + device.size();
    const auto parsed = std::from_chars(device.data() + prefix.size(), end, number);
    if (parsed.ec == std::errc() && parsed.ptr == end && number >= 0) return number;
  }
  fail("there is no device called {}; it may be auto, cpu, cuda or cuda:N", in_quotes(device));
}

std::shared_ptr<Backend> open_cpu(const DeviceRequest& request) {
  if (!request.arch.empty()) fail("arch is for GPUs, but the device is the CPU");
  const int threads = request.threads > 0 ? request.threads : usable_cores();
  if (request.precision == Precision::bf16 || request.precision == Precision::mixed) {
    if (std::shared_ptr<Backend> backend =
            cpu::make_bfloat_backend(threads, request.allows_winograd))
      return backend;
  }
  if (request.precision == Precision::fp16 || request.precision == Precision::bf16 ||
      request.precision == Precision::fp8) {
    log(LogLevel::warning, "on this CPU, {} only rounds numbers: the arithmetic is FP32",
        to_string(request.precision));
  }
  if (request.precision == Precision::tf32) log(LogLevel::warning, "on the CPU, tf32 is FP32");
  return cpu::make_backend(threads, request.allows_winograd);
}

}  // namespace

std::shared_ptr<Backend> open_device(const DeviceRequest& request) {
  if (request.threads < 0 || request.threads > most_threads) {
    fail("threads is {}, but must be from 1 to {}", request.threads, most_threads);
  }
  if (request.device == "cpu") return open_cpu(request);
  if (request.device == "reference") {
    if (request.precision != Precision::fp32) fail("the reference has only the precision fp32");
    return cpu::make_reference_backend();
  }
  const cuda::BackendOptions options{gpu_number(request.device),
                                     request.arch,
                                     layer_type(request.precision, true),
                                     request.precision == Precision::tf32,
                                     request.needs_compiler,
                                     request.cache,
                                     request.uses_vendor_libraries,
                                     request.allows_winograd};
  if (request.device != "auto" || !request.arch.empty()) return cuda::make_backend(options);
  try {
    std::shared_ptr<Backend> gpu = cuda::make_backend(options);
    log(LogLevel::info, "using {}, the first GPU: {}", gpu->device(), gpu->hardware());
    return gpu;
  } catch (const Error& error) {
    log(cuda::has_gpu() ? LogLevel::warning : LogLevel::info, "using the CPU: {}", error.what());
  }
  return open_cpu(request);
}

void use_allocator(Backend& backend, const Allocator& allocator) {
  if (!allocator) return;
  backend.allocator = [allocator](size_t bytes) {
    Memory memory = allocator(std::max<size_t>(bytes, 1));
    if (!memory) fail("the allocator has no room for {} more bytes", bytes);
    if (reinterpret_cast<uintptr_t>(memory.get()) % buffer_alignment != 0) {
      fail("the allocator's memory is not aligned to {} bytes", buffer_alignment);
    }
    return memory;
  };
}

}  // namespace ingot
