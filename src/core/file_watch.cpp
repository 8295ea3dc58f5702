#include "core/file_watch.h"

#include <utility>

#include "core/text.h"

namespace ingot {
namespace {

thread_local FileWatch* innermost_file_watch = nullptr;

/// It goes by the path, because a model may have more files than a process can hold open.
bool has_changed(const OpenedFile& file) {
  if (*file.has_lost_pages) return true;
  const os::Handle handle = os::open_to_read(file.absolute_path);
  if (handle == os::no_file) return false;
  const std::optional<os::FileStatus> now = os::status_of(handle);
  os::close(handle);
  if (!now || now->identity != file.status.identity) return false;
  return now->size != file.status.size ||
         (now->modified != file.status.modified && !file.may_be_touched);
}

}  // namespace

OpenedFile::OpenedFile(const os::Path& given, const os::FileStatus& found)
    : name(given.string()), status(found), has_lost_pages(std::make_shared<std::atomic<bool>>()) {
  std::error_code ignored;
  absolute_path = std::filesystem::absolute(given, ignored);
}

FileWatch::FileWatch() : outer_(std::exchange(innermost_file_watch, this)) {}

FileWatch::~FileWatch() { innermost_file_watch = outer_; }

bool FileWatch::add(const std::shared_ptr<OpenedFile>& file) {
  if (innermost_file_watch != nullptr) innermost_file_watch->files_.push_back(file);
  return innermost_file_watch != nullptr;
}

void FileWatch::check() {
  if (innermost_file_watch == nullptr) return;
  for (const auto& file : innermost_file_watch->files_) {
    if (!has_changed(*file)) continue;
    fail(
        "{}: it was changed while it was being read. Try again. To replace a file that may be in "
        "use, write the new one beside it and rename that",
        in_quotes(file->name));
  }
}

void FileWatch::check_and_forget() {
  check();
  if (innermost_file_watch != nullptr) innermost_file_watch->files_.clear();
}

}  // namespace ingot
