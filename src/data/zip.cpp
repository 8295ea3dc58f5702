#include "data/zip.h"

#include <algorithm>
#include <array>

#include "data/bytes.h"
#include "data/decoders.h"

namespace ingot {
namespace {

constexpr uint64_t see_zip64 = 0xFFFFFFFF;
constexpr uint64_t deflate_method = 8;
constexpr uint64_t is_encrypted = 1;

struct Directory {
  uint64_t entries;
  uint64_t offset;
};

Directory find_directory(std::string_view archive) {
  constexpr size_t end_bytes = 22;
  constexpr size_t locator_bytes = 20;
  const size_t end = archive.rfind("PK\5\6", archive.size() - std::min(archive.size(), end_bytes));
  if (end == std::string_view::npos) fail("it is cut short: the archive has no directory");
  if (end < locator_bytes || !archive.substr(end - locator_bytes).starts_with("PK\6\7")) {
    return {number_at(archive, end + 10, 2), number_at(archive, end + 16, 4)};
  }
  const std::string_view record = part_of(archive, number_at(archive, end - 12, 8), 56);
  return {number_at(record, 32, 8), number_at(record, 48, 8)};
}

/// Replaces each number that did not fit in 32 bits with the next one of the ZIP64 field.
void widen(std::string_view extra, std::initializer_list<uint64_t*> numbers) {
  uint64_t at = 0;
  for (; at + 4 <= extra.size(); at += 4 + number_at(extra, at + 2, 2)) {
    if (number_at(extra, at, 2) == 1) break;
  }
  at += 4;
  for (uint64_t* number : numbers) {
    if (*number != see_zip64) continue;
    *number = number_at(extra, at, 8);
    at += 8;
  }
}

/// Reads the directory's record at `at`, and moves past it.
ZipEntry read_entry(const SharedBytes& archive, uint64_t& at) {
  const std::string_view record = part_of(archive.bytes, at, 46);
  if (!record.starts_with("PK\1\2")) fail("the archive's directory is damaged");
  const std::string_view name = part_of(archive.bytes, at + 46, number_at(record, 28, 2));
  const std::string_view extra =
      part_of(archive.bytes, at + 46 + name.size(), number_at(record, 30, 2));
  at += record.size() + name.size() + extra.size() + number_at(record, 32, 2);

  const uint64_t method = number_at(record, 10, 2);
  if ((number_at(record, 8, 2) & is_encrypted) != 0) fail("{} is encrypted", in_quotes(name));
  if (method != 0 && method != deflate_method) {
    fail("{} is packed by a method other than Deflate", in_quotes(name));
  }
  uint64_t stored_size = number_at(record, 20, 4);
  uint64_t size = number_at(record, 24, 4);
  uint64_t offset = number_at(record, 42, 4);
  widen(extra, {&size, &stored_size, &offset});
  const std::string_view header = part_of(archive.bytes, offset, 30);
  offset += header.size() + number_at(header, 26, 2) + number_at(header, 28, 2);
  part_of(archive.bytes, offset, stored_size);
  return {std::string(name), archive.part(offset, stored_size), size,
          static_cast<uint32_t>(number_at(record, 16, 4)), method == deflate_method};
}

}  // namespace

uint32_t crc32(std::string_view bytes, uint32_t so_far) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> remainders{};
    for (uint32_t byte = 0; byte < remainders.size(); ++byte) {
      uint32_t value = byte;
      for (int bit = 0; bit < 8; ++bit) value = (value >> 1) ^ ((value & 1) * 0xEDB88320U);
      remainders[byte] = value;
    }
    return remainders;
  }();
  uint32_t crc = ~so_far;
  for (const unsigned char byte : bytes) crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8);
  return ~crc;
}

SharedBytes ZipEntry::content() const {
  SharedBytes result = is_deflated ? inflate(stored.bytes, size) : stored;
  if (crc32(result.bytes) != crc) fail("it is damaged: its checksum is wrong");
  return result;
}

bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

std::vector<ZipEntry> zip_entries(const SharedBytes& archive) {
  auto [count, at] = find_directory(archive.bytes);
  std::vector<ZipEntry> entries;
  for (uint64_t i = 0; i < count; ++i) {
    ZipEntry entry = read_entry(archive, at);
    if (entry.name.ends_with('/') || entry.name.starts_with("__MACOSX/")) continue;
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace ingot
