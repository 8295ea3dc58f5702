// The CPU's queue.
#pragma once

#include <atomic>

#include "plan/backend.h"

namespace ingot::cpu {

/// Does its work at once, on the caller's thread.
class ImmediateQueue final : public Queue {
 public:
  void use_stream(std::optional<void*> /*stream*/) override {}
  void upload(void* to, const void* from, size_t bytes) override;
  void download(void* to, const void* from, size_t bytes) override { upload(to, from, bytes); }
  void copy_on_device(void* to, const void* from, size_t bytes) override {
    upload(to, from, bytes);
  }
  std::optional<StepFault> wait() override;

  FramedLaunch join(std::vector<Launch> launches, std::span<const int64_t> revisions) override;
  void fill_with_zeros(void* to, size_t bytes) override;
  double milliseconds_of(const Launch& launch) override;
  std::vector<double> milliseconds_of_each(const std::vector<Launch>& launches) override;

  /// Any thread may call this. `wait` gives the first step that did.
  void report_bad_index(int step_number, BadIndex cause = {});

 private:
  static constexpr int no_step = -1;

  std::atomic<int> faulty_step_ = no_step;
  /// Written by the thread that set `faulty_step_`.
  BadIndex cause_;
};

}  // namespace ingot::cpu
