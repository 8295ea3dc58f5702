// Entries are stored, not compressed, and always in the ZIP64 form, so that no size is a limit.
#include "core/tensors.h"
#include "core/text.h"
#include "data/npy.h"
#include "data/zip.h"
#include "ingot/data.h"

namespace ingot {
namespace {

constexpr uint16_t zip64_version = 45;
constexpr uint16_t names_are_utf8 = 0x800;
constexpr uint16_t first_of_january_1980 = 0x21;
constexpr uint64_t see_zip64 = ~uint64_t{0};

template <size_t Bytes>
std::string field(uint64_t value) {
  std::string result;
  for (size_t i = 0; i < Bytes; ++i) result += static_cast<char>(value >> (8 * i));
  return result;
}

struct Entry {
  std::string name;
  uint64_t size;
  uint64_t offset;
  uint32_t crc;

  std::string local_header() const {
    const std::string extra = zip64_extra(field<8>(size) + field<8>(size));
    return "PK\3\4" + shared_fields(extra) + name + extra;
  }

  std::string directory_header() const {
    const std::string extra = zip64_extra(field<8>(size) + field<8>(size) + field<8>(offset));
    const std::string no_comment_disk_or_attributes(10, '\0');
    return "PK\1\2" + field<2>(zip64_version) + shared_fields(extra) +
           no_comment_disk_or_attributes + field<4>(see_zip64) + name + extra;
  }

 private:
  static std::string zip64_extra(const std::string& numbers) {
    return field<2>(1) + field<2>(numbers.size()) + numbers;
  }

  std::string shared_fields(const std::string& extra) const {
    const std::string stored_at_midnight(4, '\0');
    return field<2>(zip64_version) + field<2>(names_are_utf8) + stored_at_midnight +
           field<2>(first_of_january_1980) + field<4>(crc) + field<4>(see_zip64) +
           field<4>(see_zip64) + field<2>(name.size()) + field<2>(extra.size());
  }
};

std::string end_records(uint64_t entries, uint64_t directory_offset, uint64_t directory_size) {
  const std::string zip64_end = field<2>(zip64_version) + field<2>(zip64_version) + field<8>(0) +
                                field<8>(entries) + field<8>(entries) + field<8>(directory_size) +
                                field<8>(directory_offset);
  const std::string locator =
      field<4>(0) + field<8>(directory_offset + directory_size) + field<4>(1);
  const std::string plain_end =
      field<4>(0) + field<4>(see_zip64) + field<8>(see_zip64) + field<2>(0);
  return "PK\6\6" + field<8>(zip64_end.size()) + zip64_end + "PK\6\7" + locator + "PK\5\6" +
         plain_end;
}

}  // namespace

void write_outputs(const std::filesystem::path& archive, const Outputs& outputs) {
  AtomicFile file(archive);
  std::string directory;
  uint64_t offset = 0;
  for (const auto& [name, tensor] : outputs) {
    const std::string header = npy_header(tensor);
    const std::string_view elements = bytes_of(tensor);
    const Entry entry{name + ".npy", header.size() + elements.size(), offset,
                      crc32(elements, crc32(header))};
    if (entry.name.size() > UINT16_MAX || name.find('\0') != std::string::npos) {
      fail("cannot write {}: an .npz file cannot hold the name {}", in_quotes(archive.string()),
           in_quotes(name));
    }
    const std::string headers = entry.local_header() + header;
    file.append(headers);
    file.append(elements);
    offset += headers.size() + elements.size();
    directory += entry.directory_header();
  }
  file.append(directory + end_records(outputs.size(), offset, directory.size()));
  file.commit();
}

}  // namespace ingot
