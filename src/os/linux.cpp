#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <thread>

#include "os/os.h"

namespace ingot::os {
namespace {

int descriptor(Handle file) { return static_cast<int>(file); }

/// The only way to give a nameless file a name without privileges.
std::string path_of(Handle file) { return "/proc/self/fd/" + std::to_string(file); }

/// 0 where there is no quota.
int64_t cgroup_core_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

std::string last_error() { return std::generic_category().message(errno); }

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

uint64_t process_number() { return getpid(); }

Handle open_to_read(const Path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

Handle create(const Path& path) {
  return open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

Handle create_temporary(const Path& path) {
  const Handle file = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file != no_file) unlink(path.c_str());
  return file;
}

Handle create_nameless(const Path& folder) {
  const Handle file =
      open(folder.empty() ? "." : folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
  if (file == no_file || access(path_of(file).c_str(), F_OK) == 0) return file;
  close(file);
  return no_file;
}

bool give_name(Handle file, const Path& path) {
  return linkat(AT_FDCWD, path_of(file).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void close(Handle file) { ::close(descriptor(file)); }

std::optional<FileStatus> status_of(Handle file) {
  struct stat status{};
  if (fstat(descriptor(file), &status) != 0) return std::nullopt;
  const FileKind irregular = S_ISDIR(status.st_mode) ? FileKind::folder : FileKind::other;
  return FileStatus{S_ISREG(status.st_mode) ? FileKind::regular : irregular,
                    static_cast<uint64_t>(status.st_size),
                    static_cast<int64_t>(uint64_t(status.st_mtim.tv_sec) * 1'000'000'000 +
                                         status.st_mtim.tv_nsec),
                    {status.st_dev, status.st_ino}};
}

int64_t read_at(Handle file, uint64_t offset, char* bytes, size_t count) {
  while (true) {
    const ssize_t done = pread(descriptor(file), bytes, count, static_cast<off_t>(offset));
    if (done >= 0 || errno != EINTR) return done;
  }
}

int64_t write_at(Handle file, uint64_t offset, std::string_view bytes) {
  while (true) {
    const ssize_t done =
        pwrite(descriptor(file), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (done >= 0 || errno != EINTR) return done;
  }
}

bool flush(Handle file) { return fdatasync(descriptor(file)) == 0; }

bool replace(const Path& from, const Path& to) { return ::rename(from.c_str(), to.c_str()) == 0; }

void touch(const Path& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

Path temporary_folder() { return environment("TMPDIR").value_or("/tmp"); }

std::optional<Path> cache_folder() {
  if (const auto folder = environment("XDG_CACHE_HOME")) return *folder;
  if (const auto home = environment("HOME")) return Path(*home) / ".cache";
  return std::nullopt;
}

std::shared_ptr<void> allocate(size_t bytes, size_t alignment) {
  constexpr size_t huge_page_bytes = 2 << 20;
  const bool is_large = bytes >= huge_page_bytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? huge_page_bytes : alignment, bytes) != 0) return nullptr;
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

void* load_library(const Path& path, bool binds_now) {
  return dlopen(path.c_str(), (binds_now ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL);
}

void* loaded_library(const std::string& file_name) {
  return dlopen(file_name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
}

std::string last_library_error() {
  const char* message = dlerror();
  return message != nullptr ? message : "no reason is given";
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

Path file_holding(const void* code) {
  Dl_info holder{};
  return dladdr(code, &holder) != 0 ? holder.dli_fname : "";
}

void wait_for_change(std::atomic<uint32_t>& word, uint32_t seen) { word.wait(seen); }

void wake_all(std::atomic<uint32_t>& word) { word.notify_all(); }

int usable_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : static_cast<int>(std::thread::hardware_concurrency());
  if (const int64_t quota = cgroup_core_quota(); quota > 0) cores = std::min(cores, quota);
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

size_t last_level_cache_bytes() {
  // `sysconf` knows nothing on Arm, and adds up all the dies of an AMD processor.
  size_t largest = 0;
  for (int index = 0;; ++index) {
    std::ifstream size("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) +
                       "/size");
    size_t kibibytes = 0;
    if (!(size >> kibibytes)) return largest;
    largest = std::max(largest, kibibytes << 10);
  }
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  std::string name = "an unknown CPU";
  std::string numbers;
  // Virtual machines give one name to several generations, which the numbers tell apart.
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string value = line.substr(colon + 2);
    if (line.starts_with("model name")) name = value;
    if (line.starts_with("cpu family") || line.starts_with("CPU implementer"))
      numbers += ", family " + value;
    if (line.starts_with("model\t") || line.starts_with("CPU part")) numbers += ", model " + value;
  }
  return name + numbers;
}

unsigned fork_generation() {
  static std::atomic<unsigned> forks;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

bool permit_matrix_registers() {
#if defined(__x86_64__)
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

bool has_dot_products() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace ingot::os
