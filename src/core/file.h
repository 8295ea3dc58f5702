// Files, by way of the operating system.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace ingot {

/// Read-only bytes, and whatever keeps them alive.
struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::string_view bytes;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class File {
 public:
  static File open(const std::filesystem::path& path);
  /// A writable file without a name, which disappears when it is closed.
  static File temporary();

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  uint64_t size() const;
  SharedBytes map() const;
  /// Up to `count` bytes from `offset`.
  std::string read(uint64_t offset, size_t count) const;
  void write(uint64_t offset, std::string_view bytes);

 private:
  friend class AtomicFile;
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_;
  std::string name_;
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

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_path_;
  File draft_;
  uint64_t size_ = 0;
};

}  // namespace ingot
