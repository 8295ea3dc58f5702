#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace ingot {

/// Results kept between builds, one file each. Many processes may share the folder. A damaged entry
/// counts as absent, and a folder that cannot be written costs one warning.
class DiskCache {
 public:
  /// A cache that keeps nothing.
  DiskCache() = default;
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  /// INGOT_CACHE_DIR, else the platform's cache folder.
  static DiskCache standard();

  std::optional<std::string> find(std::string_view kind, std::string_view key) const;
  void store(std::string_view kind, std::string_view key, std::string_view content);

 private:
  std::filesystem::path folder_;
  bool has_warned_ = false;
};

}  // namespace ingot
