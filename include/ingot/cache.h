// The folder in which builds keep their results. docs/caching.md describes it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "ingot/export.h"

namespace ingot {

struct CacheUsage {
  uint64_t entries = 0;
  uint64_t bytes = 0;
};

struct CacheInfo {
  std::filesystem::path folder;
  uint64_t limit_bytes = 0;
  /// For each kind of entry: "engines", "kernels", "plans" and "timings".
  std::map<std::string, CacheUsage> kinds;
};

INGOT_API CacheInfo cache_info();
/// Removes the entries of one kind, or of all kinds. Engines in use are not harmed.
INGOT_API void clear_cache(std::string_view kind = {});

/// The cached timings as text, one step a line.
INGOT_API std::string export_timings();
/// Adds what `export_timings` wrote, and returns the number of timings. Cached engines are removed,
/// because they may rest on other timings.
INGOT_API size_t import_timings(std::string_view exported);

}  // namespace ingot
