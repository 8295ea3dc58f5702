// All that the library asks of the operating system. Text is UTF-8. A call that fails says so in
// its result, and `last_error` then says why.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::os {

using Path = std::filesystem::path;

std::string last_error();
/// Empty if the variable is empty too.
std::optional<std::string> environment(const char* name);
/// On Windows, a `Path` that is made from a string would not read it as UTF-8.
inline Path path_of(const std::string& utf8) { return std::u8string(utf8.begin(), utf8.end()); }
uint64_t process_number();

// Files. One that is open can still be renamed, replaced and removed.

using Handle = intptr_t;
constexpr Handle no_file = -1;
enum class FileKind { regular, folder, other };
struct FileStatus {
  FileKind kind;
  uint64_t size;
  /// When it was last written, in the system's own units.
  int64_t modified = 0;
  /// The volume and the file's number there. A file that has been replaced differs in it.
  std::array<uint64_t, 2> identity{};
};

Handle open_to_read(const Path& path);
/// Fails if the path exists.
Handle create(const Path& path);
/// The file disappears when it is closed.
Handle create_temporary(const Path& path);
/// A file that `give_name` can name, where the system and the folder have such files.
Handle create_nameless(const Path& folder);
bool give_name(Handle file, const Path& path);
void close(Handle file);
std::optional<FileStatus> status_of(Handle file);
/// These return the number of bytes, which may be less than was asked for, or -1.
int64_t read_at(Handle file, uint64_t offset, char* bytes, size_t count);
int64_t write_at(Handle file, uint64_t offset, std::string_view bytes);
bool flush(Handle file);
/// Renames `from`, so that `to` is never a part of either file.
bool replace(const Path& from, const Path& to);
/// Sets the time of the last change to now.
void touch(const Path& path);
Path temporary_folder();
/// The user's own, if there is one.
std::optional<Path> cache_folder();

// Memory.

/// Read-only. To read a part that the file has lost since would end the process. With
/// `has_lost_pages`, it sets that flag instead, and the mapping holds zeros from then on.
std::shared_ptr<const void> map(Handle file, size_t bytes,
                                const std::shared_ptr<std::atomic<bool>>& has_lost_pages);
/// While it lives, `has_lost_pages` works on this thread even if the program blocks all signals.
class MappingReader {
 public:
  MappingReader();
  MappingReader(const MappingReader&) = delete;
  MappingReader& operator=(const MappingReader&) = delete;
  ~MappingReader();  // NOLINT(performance-trivially-destructible): only on Windows.

 private:
  [[maybe_unused]] bool was_blocked_ = false;
};
/// Stops a part of a mapping, and its neighbours on the same pages, from being resident.
void release_pages(std::string_view mapped);
/// Large blocks get huge pages where the system grants them.
std::shared_ptr<void> allocate(size_t bytes, size_t alignment);

// Shared libraries. They are never closed.

/// A bare file name is left to the system's search.
void* load_library(const Path& path, bool binds_now);
void* loaded_library(const std::string& file_name);
std::string last_library_error();
void* find_symbol(void* library, const char* name);
/// The library or program with this code in it.
Path file_holding(const void* code);
/// That of the library or program that holds this code.
inline Path own_folder() {
  return file_holding(reinterpret_cast<void*>(&last_error)).parent_path();
}

// Threads. MinGW's `std::atomic::wait` can miss a wake-up and then sleeps for ever.

/// Sleeps while `word` holds `seen`.
void wait_for_change(std::atomic<uint32_t>& word, uint32_t seen);
/// Wakes all who wait for `word`, which the caller has changed.
void wake_all(std::atomic<uint32_t>& word);

// The processor.

/// Within the process's affinity and quota.
int usable_cores();
std::string processor_name();
/// The size of the largest cache that one core can use, or 0 if the system does not say.
size_t last_level_cache_bytes();
/// It differs between a process and its forked children.
unsigned fork_generation();
/// Asks that this process may use Intel's matrix registers.
bool permit_matrix_registers();
/// Whether an Arm processor has dot products of bytes.
bool has_dot_products();

}  // namespace ingot::os
