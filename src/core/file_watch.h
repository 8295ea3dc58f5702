// Turns a change to a file that is being read, as by `cp` onto it, into an error.
#pragma once

#include <vector>

#include "ingot/error.h"
#include "os/os.h"

namespace ingot {

/// What a file was like when it was opened.
struct OpenedFile {
  OpenedFile(const os::Path& given, const os::FileStatus& found);

  /// As the user wrote it.
  std::string name;
  os::Path absolute_path;
  os::FileStatus status;
  bool may_be_touched = false;
  /// Whether zeros stand in for a part of a mapping that the file no longer had.
  std::shared_ptr<std::atomic<bool>> has_lost_pages;
};

/// Watches the files that this thread maps while it lives. What is read from one that changes is
/// wrong, so nothing that was made from them may be kept before `check` has passed. To replace a
/// file by renaming another onto it is no change: the old one is read to its end.
class FileWatch {
 public:
  FileWatch();
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  /// Gives the file to this thread's innermost watch. False if there is none.
  static bool add(const std::shared_ptr<OpenedFile>& file);
  /// Throws if a file of the innermost watch has changed.
  static void check();
  /// As `check`, and then lets those files change freely, as they will not be read again.
  static void check_and_forget();

 private:
  os::MappingReader reader_;
  std::vector<std::shared_ptr<OpenedFile>> files_;
  FileWatch* outer_;
};

/// Returns what `read` does, unless a file that it mapped has changed meanwhile. That error also
/// takes the place of any which the changed bytes have caused.
template <class Read>
auto watching_files(const Read& read) {
  const FileWatch watch;
  try {
    if constexpr (std::is_void_v<decltype(read())>) {
      read();
      FileWatch::check();
    } else {
      auto result = read();
      FileWatch::check();
      return result;
    }
  } catch (const Error&) {
    FileWatch::check();
    throw;
  }
}

}  // namespace ingot
