// The GPU's queue: a CUDA stream, with its transfers and timing.
#pragma once

#include "cuda/codegen/params.cuh"
#include "cuda/device/copies.h"
#include "cuda/device/driver.h"
#include "cuda/device/staging.h"

namespace ingot::cuda {

/// Set during a `capture`, it takes the kernels that are launched for the rest of that.
using KernelHandler = std::function<void(const CUlaunchConfig&, CUfunction, void** arguments)>;

class GpuQueue final : public Queue {
 public:
  /// An engine without kernels has no `copy_kernel` either.
  GpuQueue(Gpu device, std::shared_ptr<CUfunc_st> copy_kernel);
  static GpuQueue& of(const Binding& binding) { return dynamic_cast<GpuQueue&>(binding.queue); }

  void use_stream(std::optional<void*> stream) override;
  void release_stream() override;
  bool is_being_captured() const override { return is_being_captured_; }
  void* current_stream() override;
  void upload(void* to, const void* from, size_t bytes) override;
  void download(void* to, const void* from, size_t bytes) override;
  void start_upload(void* to, const void* from, size_t bytes) override;
  void copy_on_device(void* to, const void* from, size_t bytes) override;
  void fill_with_zeros(void* to, size_t bytes) override;
  void copy_each(std::span<const Copy> copies) override;
  std::optional<StepFault> wait() override;
  void mark_end_of_checks() override;
  bool has_passed_checks() override;
  std::optional<int> overflowing_step() override;
  /// Wraps the launch in an NVTX range.
  Launch named(const std::string& name, const Launch& launch) override;
  FramedLaunch join(std::vector<Launch> launches, std::span<const int64_t> revisions) override;
  double milliseconds_of(const Launch& launch) override;
  std::vector<double> milliseconds_of_each(const std::vector<Launch>& launches) override;

  /// What `work` queues, as a graph. None of it runs.
  std::shared_ptr<CUgraph_st> capture(const Launch& work);
  /// Where a launch must go now. The GPU must be current.
  CUstream stream();
  void launch_kernel(CUlaunchConfig shape, CUfunction function, void** arguments);
  /// For blocks to count their arrivals. They are 0 between kernels.
  unsigned* arrival_counters();
  /// Where a kernel reports a bad index.
  FaultRecord* fault_record() const { return fault_record_.get(); }

  const Gpu gpu;
  const Copier copier;
  /// Handles of vendors' libraries, by the address of the library's functions.
  std::map<const void*, std::shared_ptr<void>> handles;
  KernelHandler kernel_handler;

 private:
  std::shared_ptr<CUstream_st> make_stream(unsigned flags) const;
  CUevent event(size_t index);
  Staging& staging();
  double milliseconds_between(size_t first_event, size_t second_event);

  std::shared_ptr<CUstream_st> own_stream_;
  std::shared_ptr<CUstream_st> capture_stream_;
  CUstream stream_;
  /// Whether nothing has been queued since the last wait, so that another stream need not wait.
  bool is_idle_ = false;
  bool is_being_captured_ = false;
  /// Whether the latest work is on a stream of the caller's, of which only an event is kept.
  bool follows_caller_ = false;
  Memory arrival_counters_;
  std::optional<Staging> staging_;
  std::vector<std::shared_ptr<CUevent_st>> events_;
  std::shared_ptr<FaultRecord> fault_record_;
};

}  // namespace ingot::cuda
