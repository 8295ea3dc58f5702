#include <gtest/gtest.h>

#include "core/thread_pool.h"
#if !defined(_WIN32)
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <set>
#include <thread>
#include <vector>

namespace ingot {
namespace {

/// In place of `std::latch`, which can miss a wake-up with MinGW.
class Meeting {
 public:
  explicit Meeting(int threads) : missing_(threads) {}

  void arrive_and_wait() {
    --missing_;
    while (missing_ > 0) std::this_thread::yield();
  }

 private:
  std::atomic<int> missing_;
};

bool runs_each_task_once(ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  pool.for_each(count, [&](int64_t task, int worker) {
    if (worker >= 0 && worker < pool.size()) ++visits[task];
  });
  return std::ranges::all_of(visits, [](const std::atomic<int>& seen) { return seen == 1; });
}

TEST(ThreadPool, KnowsWhereEachWorkersRunEnds) {
  constexpr int threads = 4;
  ThreadPool pool(threads);
  for (const int64_t count : {4, 5, 10, 23}) {
    // No worker can help another before each has begun its own run.
    Meeting meeting(threads);
    std::vector<int64_t> first_tasks(threads, -1);
    pool.for_each(count, [&](int64_t task, int worker) {
      if (first_tasks[worker] >= 0) return;
      first_tasks[worker] = task;
      meeting.arrive_and_wait();
    });
    for (int64_t task = 0; task < count; ++task) {
      const bool is_last = task + 1 == count || std::ranges::count(first_tasks, task + 1) == 1;
      EXPECT_EQ(pool.is_last_of_run(task, count), is_last) << task << " of " << count;
    }
  }
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int64_t count = 0; count < 200; ++count) {
      ASSERT_TRUE(runs_each_task_once(pool, count)) << threads << " threads, " << count << " tasks";
    }
  }
}

TEST(ThreadPool, PartsCoverTheirRangeOnce) {
  for (const size_t bytes : {0, 1 << 30}) {
    for (const int64_t count : {0, 1, 7, 1001}) {
      std::vector<std::atomic<int>> visits(count);
      for_each_part(count, bytes, [&](int64_t first, int64_t end) {
        for (int64_t i = first; i < end; ++i) ++visits[i];
      });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count) << bytes << " bytes";
    }
  }
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  ThreadPool pool(3);
  std::atomic<int> good_loops = 0;
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 200; ++i) good_loops += runs_each_task_once(pool, 50) ? 1 : 0;
      });
    }
  }
  EXPECT_EQ(good_loops, 800);
}

/// The threads that serve a loop in which each must wait until `all_arrived`.
std::set<std::thread::id> threads_of(ThreadPool& pool, Meeting& all_arrived) {
  std::vector<std::thread::id> threads(pool.size());
  pool.for_each(pool.size(), [&](int64_t task, int /*worker*/) {
    threads[task] = std::this_thread::get_id();
    all_arrived.arrive_and_wait();
  });
  return {threads.begin(), threads.end()};
}

TEST(ThreadPool, PoolsOfOneSizeShareTheirWorkers) {
  ThreadPool first(3);
  ThreadPool second(3);
  Meeting first_arrived(3);
  Meeting second_arrived(3);
  EXPECT_EQ(threads_of(first, first_arrived), threads_of(second, second_arrived));
}

// A worker that missed its wake-up would never arrive.
TEST(ThreadPool, WakesWorkersThatAreFallingAsleep) {
  using namespace std::chrono_literals;
  ThreadPool pool(3);
  for (auto idle = 450us; idle < 700us; ++idle) {
    Meeting all_arrived(3);
    ASSERT_EQ(threads_of(pool, all_arrived).size(), 3U);
    const auto end = std::chrono::steady_clock::now() + idle;
    while (std::chrono::steady_clock::now() < end) std::this_thread::yield();
  }
}

TEST(ThreadPool, TwoPoolsHaveAllTheirWorkersAtOnce) {
  ThreadPool first(3);
  ThreadPool second(3);
  Meeting all_arrived(6);
  std::set<std::thread::id> others;
  std::thread caller([&] { others = threads_of(second, all_arrived); });
  std::set<std::thread::id> all = threads_of(first, all_arrived);
  caller.join();
  all.merge(others);
  EXPECT_EQ(all.size(), 6U);
}

TEST(ThreadScope, BoundsThePartsOfItsOwnThread) {
  const ThreadScope three(3);
  {
    const ThreadScope one(1);
    const std::thread::id caller = std::this_thread::get_id();
    for_each_part(64, 1 << 30,
                  [&](int64_t, int64_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
    EXPECT_EQ(ThreadScope::pool().size(), 1);
  }
  EXPECT_EQ(ThreadScope::pool().size(), 3);
  std::thread([] { EXPECT_EQ(ThreadScope::pool().size(), 1); }).join();
}

#if !defined(_WIN32)
/// Runs `check` in a forked child, which is stopped if it hangs.
bool passes_in_child(const auto& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

TEST(ThreadPool, HasAllItsWorkersAfterFork) {
  auto pool = std::make_unique<ThreadPool>(3);
  ASSERT_TRUE(runs_each_task_once(*pool, 10));
  EXPECT_TRUE(passes_in_child([&] {
    Meeting all_arrived(3);
    pool->for_each(3, [&](int64_t, int) { all_arrived.arrive_and_wait(); });
    return runs_each_task_once(*pool, 100);
  }));
  EXPECT_TRUE(passes_in_child([&] {
    pool.reset();  // It must not wait for the parent's threads.
    return true;
  }));
  EXPECT_TRUE(runs_each_task_once(*pool, 10));
}

TEST(UsableCores, FollowsTheAffinityMask) {
  EXPECT_TRUE(passes_in_child([] {
    cpu_set_t one_core{};
    CPU_SET(sched_getcpu(), &one_core);
    return sched_setaffinity(0, sizeof one_core, &one_core) == 0 && usable_cores() == 1;
  }));
}
#endif

}  // namespace
}  // namespace ingot
