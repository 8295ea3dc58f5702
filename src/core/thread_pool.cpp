#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/numbers.h"
#include "core/text.h"

namespace ingot {
namespace {

// Long enough to bridge the gap between steps, and between runs that follow each other.
constexpr auto spin_time = std::chrono::microseconds(500);

// From then on a spinning thread offers its core, which the one that it waits for may need.
constexpr auto selfish_time = std::chrono::microseconds(20);

std::atomic<unsigned> fork_count;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  std::this_thread::yield();
#endif
}

/// Spins until `is_ready()` or the spin time is over, and says which.
template <class Predicate>
bool spin_until(const Predicate& is_ready) {
  const auto start = std::chrono::steady_clock::now();
  for (auto now = start; now - start < spin_time; now = std::chrono::steady_clock::now()) {
    if (now - start > selfish_time) std::this_thread::yield();
    for (int i = 0; i < 64; ++i) {
      if (is_ready()) return true;
      relax();
    }
  }
  return false;
}

/// 0 where there is no quota.
int64_t cgroup_core_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : static_cast<int>(std::thread::hardware_concurrency());
  if (const int64_t quota = cgroup_core_quota(); quota > 0) cores = std::min(cores, quota);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

class ThreadPool::Crew {
 public:
  explicit Crew(int size) : shares_(size) {
    try {
      for (int worker = 1; worker < size; ++worker) {
        threads_.emplace_back([this, worker] { serve(worker); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start {} threads: {}", size, error.what());
    }
  }
  ~Crew() { stop(); }

  bool is_from_parent_process() const { return fork_count_ != fork_count; }

  bool try_run(int64_t count, const void* body, Call call) {
    const std::unique_lock lock(in_use_, std::try_to_lock);
    if (!lock) return false;
    const int64_t size = std::ssize(shares_);
    for (int64_t worker = 0; worker < size; ++worker) {
      shares_[worker].next.store(count * worker / size, std::memory_order_relaxed);
      shares_[worker].end = count * (worker + 1) / size;
    }
    body_ = body;
    call_ = call;
    is_open_ = true;
    ++round_;
    round_.notify_all();
    work(0);
    // Only workers that have joined are waited for, so one that is asleep costs nothing.
    is_open_ = false;
    while (!spin_until([&] { return joined_ == 0; })) std::this_thread::yield();
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  void work(int worker) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(worker + i) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) call_(body_, task, worker);
      }
    }
  }

  void serve(int worker) {
    uint32_t seen = 0;
    while (true) {
      if (!spin_until([&] { return round_ != seen; })) round_.wait(seen);
      seen = round_;
      if (is_stopping_) return;
      ++joined_;
      if (is_open_) work(worker);
      --joined_;
    }
  }

  void stop() {
    is_stopping_ = true;
    ++round_;
    round_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  const unsigned fork_count_ = fork_count;
  std::mutex in_use_;
  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  alignas(64) std::atomic<uint32_t> round_;
  std::atomic<bool> is_open_;
  std::atomic<bool> is_stopping_;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<int> joined_;
};

ThreadPool::ThreadPool(int threads) : size_(threads), crew_(std::make_unique<Crew>(threads)) {
  static std::once_flag registered;
  std::call_once(registered, [] { pthread_atfork(nullptr, nullptr, [] { ++fork_count; }); });
}

ThreadPool::~ThreadPool() {
  // The parent's threads do not exist here, so they can be neither joined nor destroyed.
  if (crew_->is_from_parent_process()) static_cast<void>(crew_.release());
}

void ThreadPool::run(int64_t count, const void* body, Call call) {
  if (count > 1 && size_ > 1) {
    if (crew_->is_from_parent_process()) {
      static std::mutex restart;
      const std::lock_guard lock(restart);
      if (crew_->is_from_parent_process()) {
        static_cast<void>(std::exchange(crew_, std::make_unique<Crew>(size_)).release());
      }
    }
    if (crew_->try_run(count, body, call)) return;
  }
  for (int64_t task = 0; task < count; ++task) call(body, task, 0);
}

}  // namespace ingot
