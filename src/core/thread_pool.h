// The thread pool behind parallel loops.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace ingot {

/// The cores that this process may use, by its affinity mask and its cgroup's quota.
int usable_cores();

/// Runs loops on several threads, the caller among them. Idle workers spin briefly, then sleep.
/// After `fork` the child starts workers of its own.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `body(task, worker)` for each task below `count`; `worker` is below `size()`. A worker
  /// takes its own run of neighbouring tasks first, and then helps the others. While another
  /// caller has the workers, the loop runs on this thread alone. `body` must not throw.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    run(count, &body, [](const void* erased, int64_t task, int worker) {
      (*static_cast<const Body*>(erased))(task, worker);
    });
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int worker);
  class Crew;

  void run(int64_t count, const void* body, Call call);

  int size_;
  std::unique_ptr<Crew> crew_;
};

/// For one pass over a weight tensor: calls `body(first, end)` for parts of the range up to
/// `count`, on threads of its own if the pass touches enough `bytes` to pay for them. It must not
/// throw.
void for_each_part(int64_t count, size_t bytes, const std::function<void(int64_t, int64_t)>& body);

}  // namespace ingot
