#include "core/disk_cache.h"

#include <cstdlib>

#include "core/file.h"
#include "core/hash.h"
#include "core/text.h"

namespace ingot {

namespace fs = std::filesystem;

DiskCache DiskCache::standard() {
  const std::pair<const char*, const char*> places[] = {
      {"INGOT_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "ingot"}, {"HOME", ".cache/ingot"}};
  for (const auto& [variable, below] : places) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return DiskCache(fs::path(folder) / below);
  }
  return {};
}

std::optional<std::string> DiskCache::find(std::string_view kind, std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  std::string entry;
  try {
    const File file = File::open(folder_ / kind / content_name(key));
    entry = file.read(0, file.size());
  } catch (const Error&) {
    return std::nullopt;
  }
  const size_t line_end = entry.find('\n');
  if (line_end == std::string::npos) return std::nullopt;
  std::string content = entry.substr(line_end + 1);
  if (entry.compare(0, line_end, content_name(content)) != 0) return std::nullopt;
  return content;
}

void DiskCache::store(std::string_view kind, std::string_view key, std::string_view content) {
  if (folder_.empty()) return;
  try {
    std::error_code reported_below;
    fs::create_directories(folder_ / kind, reported_below);
    AtomicFile file(folder_ / kind / content_name(key));
    file.append(content_name(content) + "\n");
    file.append(content);
    file.commit();
  } catch (const Error& error) {
    if (!has_warned_) log(LogLevel::warning, "the cache is not being updated: {}", error.what());
    has_warned_ = true;
  }
}

}  // namespace ingot
