#include "core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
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

thread_local ThreadScope* innermost_thread_scope = nullptr;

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

/// Worker threads, which help one caller at a time.
class ThreadPool::Crew {
 public:
  explicit Crew(int size) : shares_(size) {
    try {
      for (int worker = 1; worker < size; ++worker) {
        threads_.emplace_back([this, worker] { serve(worker); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start {} threads: {}. Ask for fewer with the option threads", size,
           error.what());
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
    is_open_.store(true, std::memory_order_release);
    ++round_;
    os::wake_all(round_);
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
    const os::MappingReader reader;
    uint32_t seen = 0;
    while (true) {
      if (!spin_until([&] { return round_ != seen; })) os::wait_for_change(round_, seen);
      seen = round_;
      if (is_stopping_) return;
      __builtin_prefetch(&shares_[worker]);
      ++joined_;
      if (is_open_) work(worker);
      --joined_;
    }
  }

  void stop() {
    is_stopping_ = true;
    ++round_;
    os::wake_all(round_);
    for (std::thread& thread : threads_) thread.join();
  }

  const unsigned generation_ = os::fork_generation();
  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  // A line that moves between distant cores costs a tenth of a microsecond or more, each time.
  alignas(64) std::mutex in_use_;
  alignas(64) std::atomic<uint32_t> round_;
  std::atomic<bool> is_open_;
  std::atomic<bool> is_stopping_;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<int> joined_;
};

/// The crews that all pools of one size share. Running a loop takes no lock that a `fork` could
/// leave held.
class ThreadPool::Crews {
 public:
  /// Two engines can always run at once, and more if there are cores for them.
  explicit Crews(int size) : size_(size), places_(std::max(2, (usable_cores() + size - 1) / size)) {
    places_[0] = new Crew(size);
  }
  Crews(const Crews&) = delete;
  Crews& operator=(const Crews&) = delete;
  ~Crews() {
    // The parent's threads do not exist here, so they can be neither joined nor destroyed.
    for (const Crew* crew : places_) {
      if (crew != nullptr && !crew->is_from_parent_process()) delete crew;
    }
  }

  static std::shared_ptr<Crews> of_size(int size) {
    Directory& directory = Directory::of_this_process();
    const std::lock_guard lock(directory.mutex);
    std::shared_ptr<Crews> crews = directory.by_size[size].lock();
    if (!crews) directory.by_size[size] = crews = std::make_shared<Crews>(size);
    return crews;
  }

  /// Asks the crew at `place` first, and leaves there that of the crew which ran the loop.
  bool try_run(size_t& place, int64_t count, const void* body, Call call) {
    if (Crew* crew = crew_at(place); crew != nullptr && crew->try_run(count, body, call))
      return true;
    for (size_t other = 0; other < places_.size(); ++other) {
      Crew* crew = crew_at(other);
      if (crew == nullptr || !crew->try_run(count, body, call)) continue;
      place = other;
      return true;
    }
    return false;
  }

 private:
  struct Directory {
    /// A child leaves its parent's behind, whose lock another thread may have held.
    static Directory& of_this_process() {
      static std::atomic<Directory*> current;
      Directory* found = current;
      if (found != nullptr && found->generation == os::fork_generation()) return *found;
      auto fresh = std::make_unique<Directory>();
      return current.compare_exchange_strong(found, fresh.get()) ? *fresh.release() : *found;
    }

    unsigned generation = os::fork_generation();
    std::mutex mutex;
    std::map<int, std::weak_ptr<Crews>> by_size;
  };

  /// Starts it if need be. Null if the system has no more threads to give.
  Crew* crew_at(size_t place) {
    Crew* found = places_[place];
    if (found != nullptr && !found->is_from_parent_process()) return found;
    const unsigned process = os::fork_generation() + 1;
    if (refused_in_ == process) return nullptr;
    try {
      auto fresh = std::make_unique<Crew>(size_);
      return places_[place].compare_exchange_strong(found, fresh.get()) ? fresh.release() : found;
    } catch (const Error& error) {
      refused_in_ = process;
      log(LogLevel::warning, "some steps run on one thread: {}", error.what());
      return nullptr;
    }
  }

  int size_;
  /// Each owns its crew, or is null.
  std::vector<std::atomic<Crew*>> places_;
  /// One more than the `fork_generation` of a process that could not start a crew.
  std::atomic<unsigned> refused_in_ = 0;
};

ThreadPool::ThreadPool(int threads)
    : size_(threads), crews_(threads > 1 ? Crews::of_size(threads) : nullptr) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int64_t count, const void* body, Call call) {
  if (count > 1 && size_ > 1) {
    const unsigned process = os::fork_generation() + 1;
    if (in_use_.exchange(process, std::memory_order_acquire) != process) {
      const bool has_run = crews_->try_run(last_crew_, count, body, call);
      in_use_.store(0, std::memory_order_release);
      if (has_run) return;
    }
  }
  for (int64_t task = 0; task < count; ++task) call(body, task, 0);
}

ThreadScope::ThreadScope(int threads)
    : threads_(threads), outer_(std::exchange(innermost_thread_scope, this)) {}

ThreadScope::~ThreadScope() { innermost_thread_scope = outer_; }

ThreadPool& ThreadScope::pool() {
  static ThreadPool alone(1);
  ThreadScope* scope = innermost_thread_scope;
  if (scope == nullptr) return alone;
  if (!scope->pool_) scope->pool_.emplace(scope->threads_ > 0 ? scope->threads_ : usable_cores());
  return *scope->pool_;
}

void for_each_part(int64_t count, size_t bytes, const std::function<void(int64_t, int64_t)>& body) {
  constexpr size_t bytes_per_part = 1 << 19;
  constexpr size_t most_parts = 8;
  const auto parts = static_cast<int64_t>(std::min(bytes / bytes_per_part, most_parts));
  if (parts < 2) return body(0, count);
  ThreadScope::pool().for_each(parts, [&](int64_t part, int /*worker*/) {
    body(count * part / parts, count * (part + 1) / parts);
  });
}

}  // namespace ingot
