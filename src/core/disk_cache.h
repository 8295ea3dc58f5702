// The on-disk cache of engines, kernels, plans and timings.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/file.h"

namespace ingot {

/// Results kept between builds, one file each. Many processes may share the folder without locks,
/// because an entry appears whole, by a rename, and is never edited. A damaged entry counts as
/// absent, and a folder that cannot be written costs one warning, however many copies there are.
class DiskCache {
 public:
  static constexpr uint64_t default_limit_bytes = 10'000'000'000;
  static constexpr std::string_view kinds[] = {"engines", "kernels", "plans", "timings"};

  struct Entry {
    std::filesystem::path path;
    uint64_t bytes;
    std::filesystem::file_time_type last_use;
  };

  /// A cache that keeps nothing.
  DiskCache() = default;
  explicit DiskCache(std::filesystem::path folder, uint64_t limit_bytes = default_limit_bytes)
      : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}
  /// Keeps small entries for as long as one of its copies lives.
  static DiskCache in_memory();
  /// INGOT_CACHE_DIR, else the platform's cache folder, bounded by INGOT_CACHE_SIZE.
  static DiskCache standard();

  const std::filesystem::path& folder() const { return folder_; }
  uint64_t limit_bytes() const { return limit_bytes_; }

  std::optional<std::string> find(std::string_view kind, std::string_view key) const;
  void store(std::string_view kind, std::string_view key, std::string_view content);
  /// As `store`, but a failure is an error.
  void store_or_fail(std::string_view kind, std::string_view key, std::string_view content);
  std::vector<std::string> find_all(std::string_view kind) const;

  // Large entries, which must carry a checksum of their own.

  std::optional<File> find_file(std::string_view kind, std::string_view key) const;
  /// A temporary file, placed if possible where `store_file` can keep it without a copy.
  File draft_file(std::string_view kind);
  void store_file(std::string_view kind, std::string_view key, const File& file);

  /// Says, the first time, why the cache cannot be written.
  void report_failure(std::string_view reason);

  /// Only files with names that Ingot gives, in case the folder is shared with others.
  std::vector<Entry> entries(std::string_view kind) const;
  /// If this cache has stored anything, removes entries until the folder is within its limit.
  void trim() const;

 private:
  struct History {
    bool has_warned = false;
    bool has_stored = false;
    /// By kind and key, for a cache in memory.
    std::optional<std::map<std::string, std::string>> entries;
  };

  std::filesystem::path path_of(std::string_view kind, std::string_view key) const;
  void create_folder(std::string_view kind) const;

  std::filesystem::path folder_;
  uint64_t limit_bytes_ = 0;
  std::shared_ptr<History> history_ = std::make_shared<History>();
};

}  // namespace ingot
