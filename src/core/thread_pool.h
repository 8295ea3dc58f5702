// The thread pool behind parallel loops.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace ingot {

/// The cores that this process may use, by its affinity mask and its cgroup's quota.
int usable_cores();

/// Runs loops on several threads, the caller among them. Idle workers spin briefly, then sleep.
/// Pools of one size share their workers, and more are started only when several pools run loops at
/// once. After `fork` the child starts workers of its own.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `body(task, worker)` for each task below `count`; `worker` is below `size()`. A worker
  /// takes its own run of neighbouring tasks first, and then helps the others. While another
  /// caller uses this pool, or other pools keep all cores busy, the loop runs on this thread alone.
  /// `body` must not throw.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    run(count, &body, [](const void* erased, int64_t task, int worker) {
      (*static_cast<const Body*>(erased))(task, worker);
    });
  }

  /// Whether the task after this one belongs to another worker's run, or there is none.
  bool is_last_of_run(int64_t task, int64_t count) const {
    const int64_t workers_so_far = ((task + 1) * size_ + count - 1) / count;
    return count * workers_so_far / size_ == task + 1;
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int worker);
  class Crew;
  class Crews;

  void run(int64_t count, const void* body, Call call);

  int size_;
  /// Null for a pool of one thread.
  std::shared_ptr<Crews> crews_;
  /// While a loop runs, one more than the process's `fork_generation`; else 0.
  std::atomic<unsigned> in_use_ = 0;
  /// The crew that ran the last loop, and so has its data in cache.
  size_t last_crew_ = 0;
};

/// While it lives, it bounds the threads for this thread's work outside the CPU's kernels: hashing
/// files, converting weights and compiling. Without one, that work takes no other thread.
class ThreadScope {
 public:
  /// 0 means `usable_cores()`.
  explicit ThreadScope(int threads);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

  /// That of the innermost scope. Its workers start when it is first asked for.
  static ThreadPool& pool();

 private:
  int threads_;
  std::optional<ThreadPool> pool_;
  ThreadScope* outer_;
};

/// For one pass over a weight tensor: calls `body(first, end)` for parts of the range up to
/// `count`, on the `ThreadScope`'s threads if the pass touches enough `bytes` to pay for them. It
/// must not throw.
void for_each_part(int64_t count, size_t bytes, const std::function<void(int64_t, int64_t)>& body);

}  // namespace ingot
