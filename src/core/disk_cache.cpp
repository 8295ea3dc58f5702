#include "core/disk_cache.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/hash.h"
#include "core/text.h"
#include "os/os.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t copy_chunk_bytes = 1 << 20;

uint64_t limit_from_environment() {
  const auto setting = os::environment("INGOT_CACHE_SIZE");
  if (!setting) return DiskCache::default_limit_bytes;
  const std::string_view size = *setting;
  uint64_t number = 0;
  const auto [unit, error] = std::from_chars(size.data(), size.data() + size.size(), number);
  uint64_t factor = 1;
  for (const std::string_view suffix : {"", "K", "M", "G", "T"}) {
    if (error == std::errc() && suffix == unit && number <= UINT64_MAX / factor) {
      return number * factor;
    }
    factor *= 1000;
  }
  fail("INGOT_CACHE_SIZE is {}, but must be a whole number of bytes, or one such as 500M or 20G",
       in_quotes(size));
}

/// Opens an entry, and notes in its modification time that it was used.
std::optional<File> use_entry(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return std::nullopt;
  os::touch(path);
  try {
    File entry = File::open(path);
    entry.allow_touching();
    return entry;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// An entry is the name of its content, a line end, and the content.
std::optional<std::string> checked_content(const std::optional<File>& file) {
  if (!file) return std::nullopt;
  std::string entry;
  try {
    entry = file->read(0, file->size());
  } catch (const Error&) {
    return std::nullopt;
  }
  const size_t line_end = entry.find('\n');
  if (line_end == std::string::npos) return std::nullopt;
  std::string content = entry.substr(line_end + 1);
  if (entry.compare(0, line_end, content_name(content)) != 0) return std::nullopt;
  return content;
}

bool is_entry_name(const std::string& name) {
  return name.size() == content_name("").size() &&
         name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// A draft outlives its process only after a kill, on a file system without nameless files.
bool is_abandoned_draft(const std::string& name, fs::file_time_type last_write) {
  return name.starts_with(".ingot-") && name.ends_with(".part") &&
         last_write < fs::file_time_type::clock::now() - std::chrono::hours(1);
}

}  // namespace

DiskCache DiskCache::standard() {
  if (const auto folder = os::environment("INGOT_CACHE_DIR"))
    return DiskCache(os::path_of(*folder), limit_from_environment());
  if (const auto folder = os::cache_folder())
    return DiskCache(*folder / "ingot", limit_from_environment());
  return {};
}

fs::path DiskCache::path_of(std::string_view kind, std::string_view key) const {
  return folder_ / kind / content_name(key);
}

void DiskCache::create_folder(std::string_view kind) const {
  std::error_code error;
  fs::create_directories(folder_ / kind, error);
  if (error) fail("cannot create {}: {}", in_quotes((folder_ / kind).string()), error.message());
}

std::optional<std::string> DiskCache::find(std::string_view kind, std::string_view key) const {
  if (!history_->entries) return checked_content(find_file(kind, key));
  const auto found = history_->entries->find(text("{}/{}", kind, key));
  return found != history_->entries->end() ? std::optional(found->second) : std::nullopt;
}

DiskCache DiskCache::in_memory() {
  DiskCache cache;
  cache.history_->entries.emplace();
  return cache;
}

std::vector<std::string> DiskCache::find_all(std::string_view kind) const {
  std::vector<std::string> contents;
  for (const Entry& entry : entries(kind)) {
    if (auto content = checked_content(use_entry(entry.path))) {
      contents.push_back(*std::move(content));
    }
  }
  return contents;
}

void DiskCache::store(std::string_view kind, std::string_view key, std::string_view content) {
  if (history_->entries) (*history_->entries)[text("{}/{}", kind, key)] = content;
  if (folder_.empty()) return;
  try {
    store_or_fail(kind, key, content);
  } catch (const Error& error) {
    report_failure(error.what());
  }
}

void DiskCache::store_or_fail(std::string_view kind, std::string_view key,
                              std::string_view content) {
  history_->has_stored = true;
  create_folder(kind);
  AtomicFile file(path_of(kind, key));
  file.append(content_name(content) + "\n");
  file.append(content);
  file.commit_unsynced();
}

std::optional<File> DiskCache::find_file(std::string_view kind, std::string_view key) const {
  return folder_.empty() ? std::nullopt : use_entry(path_of(kind, key));
}

File DiskCache::draft_file(std::string_view kind) {
  if (folder_.empty()) return File::temporary();
  try {
    create_folder(kind);
    if (auto file = File::nameable_in(folder_ / kind)) return *std::move(file);
  } catch (const Error& error) {
    report_failure(error.what());
  }
  return File::temporary();
}

void DiskCache::store_file(std::string_view kind, std::string_view key, const File& file) {
  if (folder_.empty()) return;
  history_->has_stored = true;
  const uint64_t size = file.size();
  if (size > limit_bytes_) {
    log(LogLevel::info, "{} bytes are not cached, because INGOT_CACHE_SIZE allows only {}", size,
        limit_bytes_);
    return;
  }
  if (file.link_as(path_of(kind, key))) return;
  try {
    create_folder(kind);
    AtomicFile copy(path_of(kind, key));
    for (uint64_t offset = 0; offset < size; offset += copy_chunk_bytes) {
      copy.append(file.read(offset, copy_chunk_bytes));
    }
    copy.commit_unsynced();
  } catch (const Error& error) {
    report_failure(error.what());
  }
}

void DiskCache::report_failure(std::string_view reason) {
  if (std::exchange(history_->has_warned, true)) return;
  log(LogLevel::warning, "the cache is not being updated: {}", reason);
}

std::vector<DiskCache::Entry> DiskCache::entries(std::string_view kind) const {
  std::vector<Entry> found;
  if (folder_.empty()) return found;
  std::error_code error;
  for (fs::directory_iterator file(folder_ / kind, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code removed_meanwhile;
    const uint64_t bytes = file->file_size(removed_meanwhile);
    if (removed_meanwhile) continue;
    const fs::file_time_type last_use = file->last_write_time(removed_meanwhile);
    const std::string name = file->path().filename().string();
    if (!removed_meanwhile && (is_entry_name(name) || is_abandoned_draft(name, last_use))) {
      found.push_back({file->path(), bytes, last_use});
    }
  }
  return found;
}

void DiskCache::trim() const {
  if (!history_->has_stored) return;
  // Engines go first: they take the most room, and the other entries make them quick to rebuild.
  std::vector<Entry> victims;
  std::vector<Entry> others;
  uint64_t total = 0;
  for (const std::string_view kind : kinds) {
    for (Entry& entry : entries(kind)) {
      total += entry.bytes;
      (kind == "engines" ? victims : others).push_back(std::move(entry));
    }
  }
  if (total <= limit_bytes_) return;
  std::ranges::sort(victims, {}, &Entry::last_use);
  std::ranges::sort(others, {}, &Entry::last_use);
  victims.insert(victims.end(), others.begin(), others.end());
  for (const Entry& entry : victims) {
    if (total <= limit_bytes_) break;
    std::error_code error;
    fs::remove(entry.path, error);
    if (!error) total -= entry.bytes;
  }
}

}  // namespace ingot
