// Mappings of files. Linux sends SIGBUS to a thread that reads beyond the end of one, as it may
// once another program has cut the file short. A handler for that is installed only while a guarded
// mapping exists, and passes every signal that is not about one to the program's own.
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>

#include "os/os.h"

namespace ingot::os {
namespace {

/// The handler may take it, because no thread reads a mapping while it holds it.
class SpinLock {
 public:
  void lock() {
    while (is_held_.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  void unlock() { is_held_.clear(std::memory_order_release); }

 private:
  std::atomic_flag is_held_;
};

class GuardedMappings {
 public:
  /// It is never destroyed, as threads may still read while the process exits.
  static GuardedMappings& all() {
    static auto* const instance = new GuardedMappings;
    return *instance;
  }

  void add(char* start, size_t bytes, std::atomic<bool>& has_lost_pages) {
    const std::lock_guard held(lock_);
    by_end_[start + bytes] = {start, &has_lost_pages};
    if (by_end_.size() > 1 || is_installed()) return;
    sigaction(SIGBUS, nullptr, &programs_own_);
    struct sigaction ours = programs_own_;
    ours.sa_sigaction = handle;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | (programs_own_.sa_flags & (SA_RESTART | SA_NODEFER));
    sigaction(SIGBUS, &ours, nullptr);
  }

  void remove(char* start, size_t bytes) {
    const std::lock_guard held(lock_);
    by_end_.erase(start + bytes);
    // A handler that the program has installed meanwhile stays.
    if (by_end_.empty() && is_installed()) sigaction(SIGBUS, &programs_own_, nullptr);
  }

 private:
  struct Mapping {
    char* start;
    std::atomic<bool>* has_lost_pages;
  };

  GuardedMappings() {
    const auto unlock = [] { all().lock_.unlock(); };
    pthread_atfork([] { all().lock_.lock(); }, unlock, unlock);
  }

  static bool is_installed() {
    struct sigaction current{};
    sigaction(SIGBUS, nullptr, &current);
    return current.sa_sigaction == handle;
  }

  static void handle(int number, siginfo_t* info, void* context) {
    const int saved_errno = errno;
    const bool is_fault = info->si_code > 0;  // The others are sent by a program.
    const bool is_repaired = is_fault && all().fill_with_zeros(static_cast<char*>(info->si_addr));
    errno = saved_errno;
    if (is_repaired) return;
    const struct sigaction next = all().programs_own_;
    if (next.sa_handler == SIG_IGN && !is_fault) return;
    if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
      static_cast<void>(std::signal(number, SIG_DFL));
      static_cast<void>(std::raise(number));
      return;
    }
    if ((next.sa_flags & SA_RESETHAND) != 0) all().programs_own_.sa_handler = SIG_DFL;
    if ((next.sa_flags & SA_SIGINFO) != 0) return next.sa_sigaction(number, info, context);
    next.sa_handler(number);
  }

  /// From the page of `address` to the end of its mapping. False if it lies in none.
  bool fill_with_zeros(char* address) {
    const std::lock_guard held(lock_);
    const auto found = by_end_.upper_bound(address);
    if (found == by_end_.end() || address < found->second.start) return false;
    *found->second.has_lost_pages = true;
    char* page = address - (address - found->second.start) % page_bytes_;
    return mmap(page, found->first - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
  }

  const int64_t page_bytes_ = sysconf(_SC_PAGESIZE);
  SpinLock lock_;
  std::map<char*, Mapping> by_end_;
  struct sigaction programs_own_{};
};

/// Blocks or unblocks SIGBUS for this thread, and says whether it was blocked before.
bool mask_bus_errors(int how) {
  sigset_t bus_error;
  sigemptyset(&bus_error);
  sigaddset(&bus_error, SIGBUS);
  sigset_t before;
  pthread_sigmask(how, &bus_error, &before);
  return sigismember(&before, SIGBUS) == 1;
}

}  // namespace

std::shared_ptr<const void> map(Handle file, size_t bytes,
                                const std::shared_ptr<std::atomic<bool>>& has_lost_pages) {
  void* address = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, static_cast<int>(file), 0);
  if (address == MAP_FAILED) return nullptr;
  const std::shared_ptr<char> mapping(static_cast<char*>(address), [=](char* start) {
    if (has_lost_pages) GuardedMappings::all().remove(start, bytes);
    munmap(start, bytes);
  });
  if (has_lost_pages) GuardedMappings::all().add(mapping.get(), bytes, *has_lost_pages);
  return mapping;
}

MappingReader::MappingReader() : was_blocked_(mask_bus_errors(SIG_UNBLOCK)) {}

MappingReader::~MappingReader() {
  if (was_blocked_) mask_bus_errors(SIG_BLOCK);
}

void release_pages(std::string_view mapped) {
  static const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(mapped.data()) % page_bytes;
  madvise(const_cast<char*>(mapped.data()) - lead, lead + mapped.size(), MADV_DONTNEED);
}

}  // namespace ingot::os
