#include "cuda/device/queue.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "cuda/device/cuda_graph.h"

namespace ingot::cuda {
namespace {

// Event 0 orders streams. Those from here on time launches.
constexpr size_t first_timing_event = 1;

}  // namespace

// The queue's own stream waits for the default one, where callers often prepare device inputs.
GpuQueue::GpuQueue(Gpu device, std::shared_ptr<CUfunc_st> copy_kernel)
    : gpu(std::move(device)),
      copier(std::move(copy_kernel), gpu.target),
      own_stream_(make_stream(CU_STREAM_DEFAULT)),
      capture_stream_(make_stream(CU_STREAM_NON_BLOCKING)),
      stream_(own_stream_.get()) {
  const Gpu::Scope scope(gpu);
  void* record = nullptr;
  check(driver().allocate_host(&record, sizeof(FaultRecord), CU_MEMHOSTALLOC_DEVICEMAP),
        "pin memory");
  fault_record_ = owned(static_cast<FaultRecord*>(record), gpu, driver().free_host);
  *fault_record_ = {};
}

std::shared_ptr<CUstream_st> GpuQueue::make_stream(unsigned flags) const {
  const Gpu::Scope scope(gpu);
  CUstream stream = nullptr;
  check(driver().create_stream(&stream, flags), "create a stream");
  return owned(stream, gpu, driver().destroy_stream);
}

CUevent GpuQueue::event(size_t index) {
  while (events_.size() <= index) {
    CUevent created = nullptr;
    check(driver().create_event(&created, CU_EVENT_DEFAULT), "create an event");
    events_.push_back(owned(created, gpu, driver().destroy_event));
  }
  return events_[index].get();
}

void GpuQueue::use_stream(std::optional<void*> stream) {
  auto* const next = static_cast<CUstream>(stream.value_or(own_stream_.get()));
  const Gpu::Scope scope(gpu);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (next != nullptr && stream) check(driver().is_capturing(next, &status), "use the stream");
  is_being_captured_ = status != CU_STREAM_CAPTURE_STATUS_NONE;
  // A graph cannot wait for work outside it, so its caller has done so.
  if ((std::exchange(is_idle_, false) && stream) || is_being_captured_) stream_ = next;
  if (next == stream_) return;
  check(driver().record_event(event(0), stream_), "order two streams");
  check(driver().wait_for_event(next, event(0), 0), "order two streams");
  stream_ = next;
}

void* GpuQueue::current_stream() {
  is_idle_ = false;  // The caller may queue a wait on it.
  return stream_;
}

Staging& GpuQueue::staging() { return staging_ ? *staging_ : staging_.emplace(gpu); }

void GpuQueue::start_upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  is_idle_ = false;
  staging().upload(to, from, bytes, stream_);
}

void GpuQueue::upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  check(driver().copy_to_device(device_pointer(to), from, bytes, stream_), "copy to the GPU");
  check(driver().synchronize_stream(stream_), "copy to the GPU");
}

void GpuQueue::download(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  staging().download(to, from, bytes, stream_);
}

void GpuQueue::copy_on_device(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  check(driver().copy_on_device(device_pointer(to), device_pointer(from), bytes, stream_),
        "copy on the GPU");
}

void GpuQueue::copy_each(std::span<const Copy> copies) {
  if (copies.empty()) return;
  const Gpu::Scope scope(gpu);
  copier.launch(copies, stream_);
}

std::optional<StepFault> GpuQueue::wait() {
  const Gpu::Scope scope(gpu);
  // The caller may destroy its stream from here on.
  check(driver().synchronize_stream(std::exchange(stream_, own_stream_.get())), "finish a run");
  is_idle_ = true;
  const auto [index, size_and_code] = std::exchange(*fault_record_, {});
  if (size_and_code == 0) return std::nullopt;
  const auto code = static_cast<int>(size_and_code % (1 << FaultRecord::code_bits));
  return StepFault{code - 1, {index, size_and_code >> FaultRecord::code_bits}};
}

std::shared_ptr<CUgraph_st> GpuQueue::capture(const Launch& work) {
  const Gpu::Scope scope(gpu);
  check(driver().begin_capture(capture_stream_.get(), CU_STREAM_CAPTURE_MODE_RELAXED),
        "start a graph");
  CUstream previous = std::exchange(stream_, capture_stream_.get());
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  stream_ = previous;
  CUgraph captured = nullptr;
  const CUresult ending = driver().end_capture(capture_stream_.get(), &captured);
  auto graph = captured != nullptr ? owned(captured, gpu, driver().destroy_graph) : nullptr;
  if (failure) std::rethrow_exception(failure);
  check(ending, "capture a graph");
  return graph;
}

FramedLaunch GpuQueue::join(std::vector<Launch> launches) {
  return JoinedLaunches(*this, std::move(launches));
}

double GpuQueue::milliseconds_between(size_t first_event, size_t second_event) {
  float milliseconds = 0;
  check(driver().elapsed_time(&milliseconds, event(first_event), event(second_event)),
        "read a timer");
  return milliseconds;
}

double GpuQueue::milliseconds_of(const Launch& launch) {
  const Gpu::Scope scope(gpu);
  check(driver().record_event(event(first_timing_event), stream_), "start a timer");
  launch();
  check(driver().record_event(event(first_timing_event + 1), stream_), "stop a timer");
  check(driver().synchronize_stream(stream_), "finish a run");
  return milliseconds_between(first_timing_event, first_timing_event + 1);
}

std::vector<double> GpuQueue::milliseconds_of_each(const std::vector<Launch>& launches) {
  const Gpu::Scope scope(gpu);
  event(first_timing_event + launches.size());
  // Holding the stream back until all is queued keeps the host's own pace out of the times.
  std::chrono::microseconds delay(100 + 15 * launches.size());
  const auto hold = [](void* time) {
    std::this_thread::sleep_for(*static_cast<decltype(delay)*>(time));
  };
  check(driver().launch_host_function(stream_, hold, &delay), "hold a stream");
  try {
    for (size_t i = 0; i <= launches.size(); ++i) {
      check(driver().record_event(event(first_timing_event + i), stream_), "start a timer");
      if (i < launches.size()) launches[i]();
    }
  } catch (...) {
    driver().synchronize_stream(stream_);  // `delay` must outlive the host function.
    throw;
  }
  check(driver().synchronize_stream(stream_), "finish a run");
  std::vector<double> times;
  for (size_t i = first_timing_event; i < first_timing_event + launches.size(); ++i) {
    times.push_back(milliseconds_between(i, i + 1));
  }
  return times;
}

}  // namespace ingot::cuda
