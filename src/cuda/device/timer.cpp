#include "cuda/device/timer.h"

#include <algorithm>
#include <limits>

#include "cuda/device/cuda_graph.h"

namespace ingot::cuda {

double KernelTimer::milliseconds(const Kernel& kernel, Binding binding, size_t model_weight_bytes) {
  constexpr double round_milliseconds = 0.4;
  constexpr int rounds = 3;
  GpuQueue& queue = GpuQueue::of(binding);
  const Gpu::Scope scope(queue.gpu);
  const Launch single = kernel.bind(binding);
  single();
  const double rough = queue.milliseconds_of(single);
  if (rough > 2 * round_milliseconds) return rough;

  const int64_t l2_bytes = queue.gpu.target.l2_bytes;
  const auto repeats = static_cast<int64_t>(std::clamp(round_milliseconds / rough, 3.0, 16.0));
  std::vector<Launch> launches(repeats, single);
  const bool is_cold = kernel.weights.bytes > 0 && int64_t(model_weight_bytes) > l2_bytes / 2;
  if (is_cold) {
    const int64_t stride = round_up(static_cast<int64_t>(kernel.weights.bytes), buffer_alignment);
    if (static_cast<size_t>(repeats * stride) > weight_copy_bytes_) {
      weight_copy_bytes_ = 0;
      weight_copies_ = queue.gpu.allocate(repeats * stride);
      weight_copy_bytes_ = repeats * stride;
    }
    for (int64_t i = 0; i < repeats; ++i) {
      binding.weights = offset_by(weight_copies_.get(), i * stride);
      queue.copy_on_device(binding.weights, kernel.weights.memory.get(), kernel.weights.bytes);
      // The layer before fetches these weights, as this one does the next's.
      binding.next_weights.bytes = i + 1 < repeats ? kernel.weights.bytes : 0;
      binding.next_weights.memory = Memory(weight_copies_, offset_by(binding.weights, stride));
      launches[i] = kernel.bind(binding);
    }
  }
  const CudaGraph replay(queue, launches);
  const Launch graph = [&] { replay.launch(); };
  if (!cache_filler_) cache_filler_ = queue.gpu.allocate(2 * l2_bytes);
  double best = std::numeric_limits<double>::max();
  for (int round = 0; round < rounds; ++round) {
    // Whatever runs first also keeps the GPU busy while the host queues the timed graph.
    if (is_cold) {
      queue.fill_with_zeros(cache_filler_.get(), 2 * l2_bytes);
    } else {
      graph();
    }
    best = std::min(best, queue.milliseconds_of(graph));
  }
  return best / static_cast<double>(repeats);
}

}  // namespace ingot::cuda
