// Reading ZIP archives, as NumPy's .npz files are.
#pragma once

#include <string>
#include <vector>

#include "core/file.h"

namespace ingot {

uint32_t crc32(std::string_view bytes, uint32_t so_far = 0);

struct ZipEntry {
  std::string name;
  SharedBytes stored;
  uint64_t size = 0;
  uint32_t crc = 0;
  bool is_deflated = false;

  std::string array_name() const {
    return name.substr(0, name.size() - (name.ends_with(".npy") ? 4 : 0));
  }
  /// Unpacks it if need be, and checks it against its checksum.
  SharedBytes content() const;
};

bool is_zip(std::string_view bytes);
/// The files, without folders and without the resource forks that macOS adds.
std::vector<ZipEntry> zip_entries(const SharedBytes& archive);

}  // namespace ingot
