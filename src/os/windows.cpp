#include <malloc.h>
#include <windows.h>

#include <algorithm>
#include <bit>
#include <thread>
#include <vector>

#include "os/os.h"
#include "os/process.h"

namespace ingot::os {
namespace {

constexpr size_t most_bytes_at_once = 1 << 30;

HANDLE native(Handle file) { return reinterpret_cast<HANDLE>(file); }

std::string utf8(std::wstring_view wide) {
  const int length = static_cast<int>(wide.size());
  std::string text(
      WideCharToMultiByte(CP_UTF8, 0, wide.data(), length, nullptr, 0, nullptr, nullptr), '\0');
  WideCharToMultiByte(CP_UTF8, 0, wide.data(), length, text.data(), static_cast<int>(text.size()),
                      nullptr, nullptr);
  return text;
}

Handle open(const Path& path, DWORD access, DWORD disposition, DWORD flags) {
  constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return reinterpret_cast<Handle>(
      CreateFileW(path.c_str(), access, sharing, nullptr, disposition, flags, nullptr));
}

OVERLAPPED position(uint64_t offset) {
  OVERLAPPED result{};
  result.Offset = static_cast<DWORD>(offset);
  result.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return result;
}

}  // namespace

std::string last_error() {
  const DWORD code = GetLastError();
  wchar_t buffer[512];
  const DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                      nullptr, code, 0, buffer, std::size(buffer), nullptr);
  const std::string message = utf8({buffer, length});
  if (message.empty()) return "error " + std::to_string(code);
  return message.substr(0, message.find_last_not_of(".\r\n ") + 1);
}

std::optional<std::string> environment(const char* name) {
  const std::wstring wide_name = Path(name).native();
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  value.resize(GetEnvironmentVariableW(wide_name.c_str(), value.data(), value.size()));
  if (value.empty()) return std::nullopt;
  return utf8(value);
}

uint64_t process_number() { return GetCurrentProcessId(); }

Handle open_to_read(const Path& path) {
  // The flag lets a folder be opened, and so be named in the error.
  return open(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

Handle create(const Path& path) {
  return open(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, FILE_ATTRIBUTE_NORMAL);
}

Handle create_temporary(const Path& path) {
  return open(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW,
              FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
}

Handle create_nameless(const Path& /*folder*/) { return no_file; }

bool give_name(Handle /*file*/, const Path& /*path*/) { return false; }

void close(Handle file) { CloseHandle(native(file)); }

std::optional<FileStatus> status_of(Handle file) {
  if (GetFileType(native(file)) != FILE_TYPE_DISK) return FileStatus{FileKind::other, 0};
  BY_HANDLE_FILE_INFORMATION info;
  if (!GetFileInformationByHandle(native(file), &info)) return std::nullopt;
  const bool is_folder = (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  const auto whole = [](DWORD high, DWORD low) { return uint64_t{high} << 32 | low; };
  const FILETIME written = info.ftLastWriteTime;
  return FileStatus{is_folder ? FileKind::folder : FileKind::regular,
                    whole(info.nFileSizeHigh, info.nFileSizeLow),
                    static_cast<int64_t>(whole(written.dwHighDateTime, written.dwLowDateTime)),
                    {info.dwVolumeSerialNumber, whole(info.nFileIndexHigh, info.nFileIndexLow)}};
}

int64_t read_at(Handle file, uint64_t offset, char* bytes, size_t count) {
  OVERLAPPED start = position(offset);
  DWORD done = 0;
  if (ReadFile(native(file), bytes, std::min(count, most_bytes_at_once), &done, &start))
    return done;
  return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
}

int64_t write_at(Handle file, uint64_t offset, std::string_view bytes) {
  OVERLAPPED start = position(offset);
  DWORD done = 0;
  if (!WriteFile(native(file), bytes.data(), std::min(bytes.size(), most_bytes_at_once), &done,
                 &start))
    return -1;
  return done;
}

bool flush(Handle file) { return FlushFileBuffers(native(file)); }

bool replace(const Path& from, const Path& to) {
  if (MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING)) return true;
  const DWORD reason = GetLastError();
  if (reason != ERROR_ACCESS_DENIED && reason != ERROR_SHARING_VIOLATION) return false;
  // A file that is open, as a loaded engine's is, cannot be replaced. It can step aside.
  const Path aside = Path(from).replace_extension(".old.part");
  if (!MoveFileExW(to.c_str(), aside.c_str(), 0)) return false;
  if (MoveFileExW(from.c_str(), to.c_str(), 0)) {
    DeleteFileW(aside.c_str());
    return true;
  }
  MoveFileExW(aside.c_str(), to.c_str(), 0);
  SetLastError(reason);
  return false;
}

void touch(const Path& path) {
  const Handle file = open(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING, 0);
  if (file == no_file) return;
  FILETIME now;
  GetSystemTimeAsFileTime(&now);
  SetFileTime(native(file), nullptr, nullptr, &now);
  close(file);
}

Path temporary_folder() {
  if (const auto folder = environment("TMPDIR")) return path_of(*folder);
  wchar_t buffer[MAX_PATH + 1];
  return std::wstring(buffer, GetTempPathW(std::size(buffer), buffer));
}

std::optional<Path> cache_folder() {
  if (const auto folder = environment("LOCALAPPDATA")) return path_of(*folder);
  return std::nullopt;
}

// Windows lets no program cut a mapped file short, so no pages are ever lost.
MappingReader::MappingReader() = default;
MappingReader::~MappingReader() = default;

std::shared_ptr<const void> map(Handle file, size_t bytes,
                                const std::shared_ptr<std::atomic<bool>>& /*has_lost_pages*/) {
  const HANDLE mapping = CreateFileMappingW(native(file), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return nullptr;
  const void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes);
  CloseHandle(mapping);
  if (start == nullptr) return nullptr;
  return {start, UnmapViewOfFile};
}

void release_pages(std::string_view mapped) {
  // Unlocking pages that are not locked takes them out of the working set.
  VirtualUnlock(const_cast<char*>(mapped.data()), mapped.size());
}

std::shared_ptr<void> allocate(size_t bytes, size_t alignment) {
  void* memory = _aligned_malloc(bytes, alignment);
  if (memory == nullptr) return nullptr;
  return {memory, _aligned_free};
}

void* load_library(const Path& path, bool /*binds_now*/) {
  // What a library needs is looked for beside it.
  const DWORD flags = path.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0;
  return LoadLibraryExW(Path(path).make_preferred().c_str(), nullptr, flags);
}

void* loaded_library(const std::string& file_name) {
  return GetModuleHandleW(Path(file_name).c_str());
}

std::string last_library_error() { return last_error(); }

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

Path file_holding(const void* code) {
  constexpr DWORD flags =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  HMODULE holder = nullptr;
  GetModuleHandleExW(flags, static_cast<const wchar_t*>(code), &holder);
  std::wstring path(UNICODE_STRING_MAX_CHARS, L'\0');
  path.resize(GetModuleFileNameW(holder, path.data(), path.size()));
  return path;
}

std::unique_ptr<Channel> start_child(const Path& /*program*/, const std::string& /*argument*/) {
  SetLastError(ERROR_NOT_SUPPORTED);
  return nullptr;
}

void wait_for_change(std::atomic<uint32_t>& word, uint32_t seen) {
  while (word == seen) WaitOnAddress(&word, &seen, sizeof seen, INFINITE);
}

void wake_all(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

int usable_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  if (allowed != present) return std::max(std::popcount(allowed), 1);
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

size_t last_level_cache_bytes() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return 0;
  size_t largest = 0;
  for (const auto& part : parts) {
    if (part.Relationship == RelationCache) largest = std::max<size_t>(largest, part.Cache.Size);
  }
  return largest;
}

std::string processor_name() {
  return environment("PROCESSOR_IDENTIFIER").value_or("an unknown CPU");
}

unsigned fork_generation() { return 0; }

bool permit_matrix_registers() {
  constexpr DWORD64 tile_data = DWORD64{1} << 18;
  return (GetEnabledXStateFeatures() & tile_data) != 0;
}

bool has_dot_products() { return false; }

}  // namespace ingot::os
