// Files that are read, mapped, or written atomically.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ingot/error.h"

namespace ingot {

/// Read-only bytes, and whatever keeps them alive.
struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::string_view bytes;
  /// Whether they lie in a mapping of a file.
  bool is_mapped = false;

  SharedBytes part(size_t offset, size_t count) const {
    return {owner, bytes.substr(offset, count), is_mapped};
  }
  /// If `used` is a part of these bytes and they are mapped, stops it from counting as this
  /// process's memory until it is next read.
  void release_pages(std::string_view used) const;
};

/// A file could not take more bytes, as on a full disk.
class WriteError : public Error {
 public:
  using Error::Error;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// With its dot.
std::string lower_case_extension(const std::filesystem::path& path);

struct OpenedFile;

class File {
 public:
  static File open(const std::filesystem::path& path);
  /// A writable file without a name, which disappears when it is closed.
  static File temporary();
  /// A temporary file that `link_as` can name. Empty if the folder cannot hold one.
  static std::optional<File> nameable_in(const std::filesystem::path& folder);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  uint64_t size() const;
  /// The current `FileWatch` sees to it that a change to the file becomes an error.
  SharedBytes map() const;
  /// Has the current `FileWatch` watch a file that is read, not mapped.
  void watch() const;
  /// Says that a new modification time is no sign of a change, as for an entry of the cache.
  void allow_touching();
  /// Up to `count` bytes from `offset`.
  std::string read(uint64_t offset, size_t count) const;
  void write(uint64_t offset, std::string_view bytes);
  /// Replaces `path` atomically with this file, and says whether that was possible.
  bool link_as(const std::filesystem::path& path) const;

 private:
  friend class AtomicFile;
  File(intptr_t handle, std::string name) : handle_(handle), name_(std::move(name)) {}

  intptr_t handle_;
  std::string name_;
  /// Null for a file that this process made.
  std::shared_ptr<OpenedFile> opened_;
};

/// Writes beside `path` and renames on `commit`, so that a failure leaves the old file whole.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes);
  void commit();
  /// Does not wait for the disk, so a power cut may damage the file. It suits one with a checksum,
  /// which can be made again.
  void commit_unsynced();

 private:
  std::filesystem::path path_;
  /// Empty where the draft needs no name, so that a kill leaves nothing behind.
  std::filesystem::path draft_path_;
  File draft_;
  uint64_t size_ = 0;
};

}  // namespace ingot
