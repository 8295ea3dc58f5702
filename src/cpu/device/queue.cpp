#include "cpu/device/queue.h"

#include <chrono>
#include <cstring>

namespace ingot::cpu {

void ImmediateQueue::upload(void* to, const void* from, size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

std::optional<StepFault> ImmediateQueue::wait() {
  const int step = faulty_step_.exchange(no_step);
  return step == no_step ? std::nullopt : std::optional(StepFault{step, cause_});
}

void ImmediateQueue::report_bad_index(int step_number, BadIndex cause) {
  int expected = no_step;
  if (faulty_step_.compare_exchange_strong(expected, step_number)) cause_ = cause;
}

void ImmediateQueue::fill_with_zeros(void* to, size_t bytes) {
  std::fill_n(static_cast<char*>(to), bytes, 0);
}

FramedLaunch ImmediateQueue::join(std::vector<Launch> launches,
                                  std::span<const int64_t> /*revisions*/) {
  return framed([this, launches = std::move(launches)] {
    for (const Launch& launch : launches) {
      stop_if_cancelled();
      launch();
    }
  });
}

double ImmediateQueue::milliseconds_of(const Launch& launch) {
  const auto start = std::chrono::steady_clock::now();
  launch();
  const auto elapsed = std::chrono::steady_clock::now() - start;
  return std::chrono::duration<double, std::milli>(elapsed).count();
}

std::vector<double> ImmediateQueue::milliseconds_of_each(const std::vector<Launch>& launches) {
  std::vector<double> times;
  times.reserve(launches.size());
  for (const Launch& launch : launches) times.push_back(milliseconds_of(launch));
  return times;
}

}  // namespace ingot::cpu
