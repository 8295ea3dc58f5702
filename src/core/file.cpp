#include "core/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/text.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

std::string errno_text(std::string_view action, const std::string& name) {
  const std::string reason = std::generic_category().message(errno);
  return text("cannot {} {}: {}", action, in_quotes(name), reason);
}

[[noreturn]] void fail_with_errno(std::string_view action, const std::string& name) {
  throw Error(errno_text(action, name));
}

fs::path draft_path_for(const fs::path& path) {
  static std::atomic<unsigned> counter;
  // Processes in different containers may share both a folder and a number.
  const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
  return path.parent_path() / text(".ingot-{}-{}-{:x}.part", getpid(), counter++, ticks);
}

/// The only way to give a nameless file a name without privileges.
std::string path_of_descriptor(int descriptor) { return text("/proc/self/fd/{}", descriptor); }

/// Renaming onto a link or a device would replace it, which no one who names it wants.
fs::path replaceable_target(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!fs::exists(status)) return path;
  if (!fs::is_regular_file(status)) {
    fail("cannot write {}: it is not a regular file", in_quotes(path.string()));
  }
  const fs::path target = fs::canonical(path, ignored);
  return target.empty() ? path : target;
}

}  // namespace

void SharedBytes::release_pages(std::string_view used) const {
  const auto first = reinterpret_cast<uintptr_t>(used.data());
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  if (!is_mapped || used.empty() || first < start || first + used.size() > start + bytes.size()) {
    return;
  }
  // A mapping starts on a page, and is never written to, so a neighbour's bytes may go as well.
  static const auto page_bytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = first % page_bytes;
  madvise(const_cast<char*>(used.data()) - lead, lead + used.size(), MADV_DONTNEED);
}

File File::open(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_with_errno("open", path.string());
  File file(descriptor, path.string());
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_with_errno("read", file.name_);
  if (!S_ISREG(status.st_mode)) {
    fail("cannot open {}: it is {}", in_quotes(file.name_),
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  return file;
}

File File::temporary() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string name = folder + "/ingot-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) fail_with_errno("create a temporary file (set TMPDIR to move it) in", folder);
  unlink(name.c_str());
  return {descriptor, name};
}

std::optional<File> File::nameable_in(const fs::path& folder) {
  File file(::open(folder.empty() ? "." : folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666),
            folder.string());
  if (file.descriptor_ < 0 || access(path_of_descriptor(file.descriptor_).c_str(), F_OK) != 0) {
    return std::nullopt;
  }
  return file;
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_with_errno("read", name_);
  return status.st_size;
}

SharedBytes File::map() const {
  const size_t length = size();
  if (length == 0) return {};
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) fail_with_errno("map", name_);
  return {std::shared_ptr<void>(start, [length](void* pointer) { munmap(pointer, length); }),
          {static_cast<const char*>(start), length},
          true};
}

std::string File::read(uint64_t offset, size_t count) const {
  std::string bytes(count, '\0');
  size_t done = 0;
  while (done < count) {
    const ssize_t got =
        pread(descriptor_, bytes.data() + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_with_errno("read", name_);
    if (got > 0) done += got;
  }
  bytes.resize(done);
  return bytes;
}

void File::write(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) throw WriteError(errno_text("write", name_));
    bytes.remove_prefix(put);
    offset += put;
  }
}

bool File::link_as(const fs::path& path) const {
  const fs::path draft = draft_path_for(path);
  const std::string self = path_of_descriptor(descriptor_);
  if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) != 0) return false;
  if (rename(draft.c_str(), path.c_str()) == 0) return true;
  const int reason = errno;
  unlink(draft.c_str());
  errno = reason;
  return false;
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(replaceable_target(path)), draft_(-1, path.string()) {
  if (std::optional<File> nameless = File::nameable_in(path_.parent_path())) {
    std::swap(draft_.descriptor_, nameless->descriptor_);
    return;
  }
  draft_path_ = draft_path_for(path_);
  draft_.descriptor_ = ::open(draft_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (draft_.descriptor_ < 0) fail_with_errno("write", draft_.name_);
}

AtomicFile::~AtomicFile() {
  if (!draft_path_.empty()) unlink(draft_path_.c_str());
}

void AtomicFile::append(std::string_view bytes) {
  draft_.write(size_, bytes);
  size_ += bytes.size();
}

void AtomicFile::commit() {
  if (fdatasync(draft_.descriptor_) != 0) fail_with_errno("write", draft_.name_);
  commit_unsynced();
}

void AtomicFile::commit_unsynced() {
  const bool is_in_place =
      draft_path_.empty() ? draft_.link_as(path_) : rename(draft_path_.c_str(), path_.c_str()) == 0;
  if (!is_in_place) fail_with_errno("write", draft_.name_);
  draft_path_.clear();
}

}  // namespace ingot
