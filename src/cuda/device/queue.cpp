#include "cuda/device/queue.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "cuda/device/cuda_graph.h"

namespace ingot::cuda {
namespace {

// Event 0 orders streams.
constexpr size_t end_of_checks_event = 1;
constexpr size_t first_timing_event = 2;

}  // namespace

// The queue's own stream waits for the default one, where callers often prepare device inputs.
GpuQueue::GpuQueue(Gpu device, std::shared_ptr<CUfunc_st> copy_kernel)
    : gpu(std::move(device)),
      copier(std::move(copy_kernel), gpu.target),
      own_stream_(make_stream(CU_STREAM_DEFAULT)),
      capture_stream_(make_stream(CU_STREAM_NON_BLOCKING)),
      stream_(own_stream_.get()),
      fault_record_(
          std::static_pointer_cast<FaultRecord>(gpu.allocate_mapped(sizeof(FaultRecord)))) {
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
    const bool is_timed = events_.size() >= first_timing_event;
    events_.push_back(gpu.create_event(is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING));
  }
  return events_[index].get();
}

void GpuQueue::use_stream(std::optional<void*> stream) {
  auto* const next = static_cast<CUstream>(stream.value_or(own_stream_.get()));
  const Gpu::Scope scope(gpu);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (next != nullptr && stream) check(driver().is_capturing(next, &status), "use the stream");
  is_being_captured_ = status != CU_STREAM_CAPTURE_STATUS_NONE;
  const bool has_event = std::exchange(follows_caller_, false);
  CUstream previous = std::exchange(stream_, next);
  // A graph cannot wait for work outside it, so its caller has done so.
  if ((std::exchange(is_idle_, false) && stream) || is_being_captured_) return;
  if (!has_event && next == previous) return;
  if (!has_event) check(driver().record_event(event(0), previous), "order two streams");
  check(driver().wait_for_event(next, event(0), 0), "order two streams");
}

void GpuQueue::release_stream() {
  CUstream callers = std::exchange(stream_, own_stream_.get());
  if (callers == stream_ || std::exchange(is_being_captured_, false)) return;
  const Gpu::Scope scope(gpu);
  check(driver().record_event(event(0), callers), "order two streams");
  follows_caller_ = true;
}

CUstream GpuQueue::stream() {
  is_idle_ = false;
  if (std::exchange(follows_caller_, false)) {
    check(driver().wait_for_event(stream_, event(0), 0), "order two streams");
  }
  return stream_;
}

void* GpuQueue::current_stream() {
  const Gpu::Scope scope(gpu);
  return stream();
}

void GpuQueue::launch_kernel(CUlaunchConfig shape, CUfunction function, void** arguments) {
  shape.hStream = stream();
  if (kernel_handler) return kernel_handler(shape, function, arguments);
  check(driver().launch(&shape, function, arguments, nullptr), "launch a kernel");
}

unsigned* GpuQueue::arrival_counters() {
  if (!arrival_counters_) {
    // Work is split only while its tiles leave SMs idle, so a counter for each warp comes to less.
    constexpr size_t bytes = 4096 * sizeof(unsigned);
    arrival_counters_ = gpu.allocate(bytes);
    fill_with_zeros(arrival_counters_.get(), bytes);
  }
  return static_cast<unsigned*>(arrival_counters_.get());
}

Staging& GpuQueue::staging() { return staging_ ? *staging_ : staging_.emplace(gpu); }

void GpuQueue::start_upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  staging().upload(to, from, bytes, stream());
}

void GpuQueue::upload(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  check(driver().copy_to_device(device_pointer(to), from, bytes, stream()), "copy to the GPU");
  check(driver().synchronize_stream(stream()), "copy to the GPU");
}

void GpuQueue::download(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  staging().download(to, from, bytes, stream());
}

void GpuQueue::copy_on_device(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  check(driver().copy_on_device(device_pointer(to), device_pointer(from), bytes, stream()),
        "copy on the GPU");
}

void GpuQueue::fill_with_zeros(void* to, size_t bytes) {
  if (bytes == 0) return;
  const Gpu::Scope scope(gpu);
  check(driver().fill(device_pointer(to), 0, bytes, stream()), "fill memory");
}

void GpuQueue::copy_each(std::span<const Copy> copies) {
  if (copies.empty()) return;
  const Gpu::Scope scope(gpu);
  copier.launch(copies, stream());
}

std::optional<StepFault> GpuQueue::wait() {
  if (!gpu.is_alive()) return std::nullopt;
  const Gpu::Scope scope(gpu);
  // The caller may destroy its stream from here on.
  CUstream latest = std::exchange(stream_, own_stream_.get());
  check(std::exchange(follows_caller_, false) ? driver().synchronize_event(event(0))
                                              : driver().synchronize_stream(latest),
        "finish a run");
  is_idle_ = true;
  const int64_t index = fault_record_->index;
  const int64_t size_and_code = std::exchange(fault_record_->size_and_code, 0);
  if (size_and_code == 0) return std::nullopt;
  const auto code = static_cast<int>(size_and_code % (1 << FaultRecord::code_bits));
  return StepFault{code - 1, {index, size_and_code >> FaultRecord::code_bits}};
}

void GpuQueue::mark_end_of_checks() {
  const Gpu::Scope scope(gpu);
  check(driver().record_event(event(end_of_checks_event), stream()), "mark a run's checks");
}

bool GpuQueue::has_passed_checks() {
  const Gpu::Scope scope(gpu);
  check(driver().synchronize_event(event(end_of_checks_event)), "finish a run's checks");
  return fault_record_->size_and_code == 0;
}

std::optional<int> GpuQueue::overflowing_step() {
  if (!gpu.is_alive()) return std::nullopt;
  // Kernels may still be running.
  volatile const int& code = fault_record_->overflow_code;
  const int found = code;
  return found != 0 ? std::optional(found - 1) : std::nullopt;
}

std::shared_ptr<CUgraph_st> GpuQueue::capture(const Launch& work) {
  const Gpu::Scope scope(gpu);
  CUstream previous = stream();
  check(driver().begin_capture(capture_stream_.get(), CU_STREAM_CAPTURE_MODE_RELAXED),
        "start a graph");
  stream_ = capture_stream_.get();
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  stream_ = previous;
  kernel_handler = nullptr;
  CUgraph captured = nullptr;
  const CUresult ending = driver().end_capture(capture_stream_.get(), &captured);
  auto graph = captured != nullptr ? owned(captured, gpu, driver().destroy_graph) : nullptr;
  if (failure) std::rethrow_exception(failure);
  check(ending, "capture a graph");
  return graph;
}

FramedLaunch GpuQueue::join(std::vector<Launch> launches, std::span<const int64_t> revisions) {
  return JoinedLaunches(*this, std::move(launches), revisions);
}

double GpuQueue::milliseconds_between(size_t first_event, size_t second_event) {
  float milliseconds = 0;
  check(driver().elapsed_time(&milliseconds, event(first_event), event(second_event)),
        "read a timer");
  return milliseconds;
}

double GpuQueue::milliseconds_of(const Launch& launch) {
  const Gpu::Scope scope(gpu);
  check(driver().record_event(event(first_timing_event), stream()), "start a timer");
  launch();
  check(driver().record_event(event(first_timing_event + 1), stream()), "stop a timer");
  check(driver().synchronize_stream(stream()), "finish a run");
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
  check(driver().launch_host_function(stream(), hold, &delay), "hold a stream");
  try {
    for (size_t i = 0; i <= launches.size(); ++i) {
      check(driver().record_event(event(first_timing_event + i), stream()), "start a timer");
      if (i < launches.size()) launches[i]();
    }
  } catch (...) {
    driver().synchronize_stream(stream());  // `delay` must outlive the host function.
    throw;
  }
  check(driver().synchronize_stream(stream()), "finish a run");
  std::vector<double> times;
  for (size_t i = first_timing_event; i < first_timing_event + launches.size(); ++i) {
    times.push_back(milliseconds_between(i, i + 1));
  }
  return times;
}

}  // namespace ingot::cuda
