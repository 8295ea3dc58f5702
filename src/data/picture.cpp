#include "data/picture.h"

#include "data/bytes.h"
#include "data/decoders.h"

namespace ingot {
namespace {

using namespace std::string_view_literals;

constexpr auto big = std::endian::big;

/// Also refuses a file that is cut short, which the decoder would fill up with grey.
std::string_view exif_of_jpeg(std::string_view bytes) {
  constexpr uint64_t exif_marker = 0xE1;
  constexpr uint64_t scan_marker = 0xDA;
  constexpr std::string_view exif_prefix = "Exif\0\0"sv;
  std::string_view exif;
  for (size_t at = 2;; at += 2 + number_at(bytes, at + 2, 2, big)) {
    while (number_at(bytes, at, 1) != 0xFF || number_at(bytes, at + 1, 1) == 0xFF) ++at;
    const uint64_t marker = number_at(bytes, at + 1, 1);
    if (marker == scan_marker) {
      if (bytes.find("\xFF\xD9", at) == std::string_view::npos) fail("it is cut short");
      return exif;
    }
    const std::string_view segment = part_of(bytes, at + 4, number_at(bytes, at + 2, 2, big) - 2);
    if (marker == exif_marker && exif.empty() && segment.starts_with(exif_prefix)) {
      exif = segment.substr(exif_prefix.size());
    }
  }
}

std::string_view exif_of_png(std::string_view bytes) {
  for (size_t at = 8;; at += 12 + number_at(bytes, at, 4, big)) {
    const std::string_view kind = part_of(bytes, at + 4, 4);
    if (kind == "eXIf") return part_of(bytes, at + 8, number_at(bytes, at, 4, big));
    if (kind == "IEND") return {};
  }
}

/// From 1, which is upright, to 8. As viewers do, it ignores metadata that makes no sense.
uint64_t orientation_in(std::string_view exif) {
  constexpr uint64_t orientation_tag = 0x112;
  constexpr uint64_t entry_bytes = 12;
  if (exif.size() < 8) return 1;
  const std::endian order = exif.starts_with("II") ? std::endian::little : big;
  const uint64_t directory = number_at(exif, 4, 4, order);
  if (directory + 2 > exif.size()) return 1;
  const uint64_t end = directory + 2 + entry_bytes * number_at(exif, directory, 2, order);
  for (uint64_t at = directory + 2; at < end && at + entry_bytes <= exif.size();
       at += entry_bytes) {
    if (number_at(exif, at, 2, order) != orientation_tag) continue;
    const uint64_t orientation = number_at(exif, at + 8, 2, order);
    return orientation <= 8 ? orientation : 1;
  }
  return 1;
}

}  // namespace

Picture::Picture(std::string_view bytes) {
  const uint64_t orientation =
      orientation_in(is_jpeg(bytes) ? exif_of_jpeg(bytes) : exif_of_png(bytes));
  pixels_ = decode_pixels(bytes);
  height_ = pixels_.shape()[0];
  row_step_ = width_ = pixels_.shape()[1];
  if (orientation >= 5) {
    std::swap(height_, width_);
    std::swap(row_step_, column_step_);
  }
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {
    first_ += (width_ - 1) * column_step_;
    column_step_ = -column_step_;
  }
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {
    first_ += (height_ - 1) * row_step_;
    row_step_ = -row_step_;
  }
}

}  // namespace ingot
