#include "core/file.h"

#include <atomic>
#include <cctype>
#include <chrono>
#include <system_error>
#include <utility>

#include "core/file_watch.h"
#include "core/text.h"
#include "os/os.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

std::string failure_text(std::string_view action, const std::string& name) {
  const std::string reason = os::last_error();
  return text("cannot {} {}: {}", action, in_quotes(name), reason);
}

[[noreturn]] void fail_to(std::string_view action, const std::string& name) {
  throw Error(failure_text(action, name));
}

fs::path draft_path_for(const fs::path& path) {
  static std::atomic<unsigned> counter;
  // Processes in different containers may share both a folder and a number.
  const auto ticks = std::chrono::steady_clock::now().time_since_epoch().count();
  return path.parent_path() /
         text(".ingot-{}-{}-{:x}.part", os::process_number(), counter++, ticks);
}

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
  os::release_pages(used);
}

std::string lower_case_extension(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(uint8_t(letter)));
  return extension;
}

File File::open(const fs::path& path) {
  std::string name = path.string();
  const os::Handle handle = os::open_to_read(path);
  if (handle == os::no_file) fail_to("open", name);
  File file(handle, std::move(name));
  const auto status = os::status_of(handle);
  if (!status) fail_to("read", file.name_);
  if (status->kind != os::FileKind::regular) {
    fail("cannot open {}: it is {}", in_quotes(file.name_),
         status->kind == os::FileKind::folder ? "a folder" : "not a regular file");
  }
  file.opened_ = std::make_shared<OpenedFile>(path, *status);
  return file;
}

File File::temporary() {
  const fs::path path = draft_path_for(os::temporary_folder() / "");
  const std::string folder = os::temporary_folder().string();
  const os::Handle handle = os::create_temporary(path);
  if (handle == os::no_file) fail_to("create a temporary file (set TMPDIR to move it) in", folder);
  return {handle, path.string()};
}

std::optional<File> File::nameable_in(const fs::path& folder) {
  const os::Handle handle = os::create_nameless(folder);
  if (handle == os::no_file) return std::nullopt;
  return File(handle, folder.string());
}

File::File(File&& other) noexcept
    : handle_(std::exchange(other.handle_, os::no_file)),
      name_(std::move(other.name_)),
      opened_(std::move(other.opened_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(handle_, other.handle_);
  std::swap(name_, other.name_);
  std::swap(opened_, other.opened_);
  return *this;
}

File::~File() {
  if (handle_ != os::no_file) os::close(handle_);
}

uint64_t File::size() const {
  const auto status = os::status_of(handle_);
  if (!status) fail_to("read", name_);
  return status->size;
}

SharedBytes File::map() const {
  const bool is_watched = opened_ && FileWatch::add(opened_);
  const size_t length = size();
  if (length == 0) return {};
  const auto start = os::map(handle_, length, is_watched ? opened_->has_lost_pages : nullptr);
  if (!start) fail_to("map", name_);
  return {start, {static_cast<const char*>(start.get()), length}, true};
}

void File::watch() const {
  if (opened_) FileWatch::add(opened_);
}

void File::allow_touching() {
  if (opened_) opened_->may_be_touched = true;
}

std::string File::read(uint64_t offset, size_t count) const {
  std::string bytes(count, '\0');
  size_t done = 0;
  while (done < count) {
    const int64_t got = os::read_at(handle_, offset + done, bytes.data() + done, count - done);
    if (got < 0) fail_to("read", name_);
    if (got == 0) break;
    done += got;
  }
  bytes.resize(done);
  return bytes;
}

void File::write(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t put = os::write_at(handle_, offset, bytes);
    if (put < 0) throw WriteError(failure_text("write", name_));
    bytes.remove_prefix(put);
    offset += put;
  }
}

bool File::link_as(const fs::path& path) const {
  const fs::path draft = draft_path_for(path);
  if (!os::give_name(handle_, draft)) return false;
  if (os::replace(draft, path)) return true;
  // A removal that succeeds leaves the reason for the failure in place.
  std::error_code ignored;
  fs::remove(draft, ignored);
  return false;
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(replaceable_target(path)), draft_(os::no_file, path.string()) {
  if (std::optional<File> nameless = File::nameable_in(path_.parent_path())) {
    std::swap(draft_.handle_, nameless->handle_);
    return;
  }
  draft_path_ = draft_path_for(path_);
  draft_.handle_ = os::create(draft_path_);
  if (draft_.handle_ == os::no_file) fail_to("write", draft_.name_);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (!draft_path_.empty()) fs::remove(draft_path_, ignored);
}

void AtomicFile::append(std::string_view bytes) {
  draft_.write(size_, bytes);
  size_ += bytes.size();
}

void AtomicFile::commit() {
  if (!os::flush(draft_.handle_)) fail_to("write", draft_.name_);
  commit_unsynced();
}

void AtomicFile::commit_unsynced() {
  const bool is_in_place =
      draft_path_.empty() ? draft_.link_as(path_) : os::replace(draft_path_, path_);
  if (!is_in_place) fail_to("write", draft_.name_);
  draft_path_.clear();
}

}  // namespace ingot
