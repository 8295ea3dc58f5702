#include "core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

#include "core/numbers.h"
#include "core/text.h"
#include "os/os.h"

namespace ingot {
namespace {

// Long enough to bridge the gap between steps, and between runs that follow each other.
constexpr auto spin_time = std::chrono::microseconds(500);

// From then on a spinning thread offers its core, which the one that it waits for may need.
constexpr auto selfish_time = std::chrono::microseconds(20);

void relax() {
#if defined(__x86_64__) || defined(_M_X64)
  _mm_pause();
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

}  // namespace

int usable_cores() { return os::usable_cores(); }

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

  bool is_from_parent_process() const { return generation_ != os::fork_generation(); }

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

  const unsigned generation_ = os::fork_generation();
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

ThreadPool::ThreadPool(int threads) : size_(threads), crew_(std::make_unique<Crew>(threads)) {}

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

void for_each_part(int64_t count, size_t bytes, const std::function<void(int64_t, int64_t)>& body) {
  constexpr size_t bytes_per_thread = 1 << 19;
  constexpr size_t most_threads = 8;
  const auto worthwhile = static_cast<int>(std::min(bytes / bytes_per_thread, most_threads));
  if (worthwhile < 2) return body(0, count);
  ThreadPool pool(std::min(worthwhile, usable_cores()));
  pool.for_each(pool.size(), [&](int64_t part, int /*worker*/) {
    body(count * part / pool.size(), count * (part + 1) / pool.size());
  });
}

}  // namespace ingot
