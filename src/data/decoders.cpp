#include "data/decoders.h"

#include <climits>

#include "core/text.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_FAILURE_USERMSG
// A damaged picture must not show what the heap held before.
#define STBI_MALLOC(bytes) calloc(bytes, 1)
#define STBI_REALLOC realloc
#define STBI_FREE free
#include <stb/stb_image.h>

namespace ingot {
namespace {

// stb_image counts bytes in an `int`, and a pixel takes eight.
constexpr int64_t most_pixels = INT_MAX / 8;
constexpr uint64_t best_deflate_ratio = 1032;

[[noreturn]] void refuse_picture() {
  const char* reason = stbi_failure_reason();
  fail("the picture cannot be decoded: {}", reason != nullptr ? reason : "it is damaged");
}

}  // namespace

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xFF\xD8\xFF"); }
bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }

Tensor decode_pixels(std::string_view bytes) {
  if (bytes.size() > INT_MAX) fail("the picture is larger than 2 GB");
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto size = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_memory(data, size, &width, &height, &channels) == 0) refuse_picture();
  if (int64_t{width} * height > most_pixels) {
    fail("the picture has {} by {} pixels, and at most {} in all are read", width, height,
         most_pixels);
  }
  void* pixels = stbi_load_16_from_memory(data, size, &width, &height, &channels, 4);
  if (pixels == nullptr) refuse_picture();
  return {DataType::uint16, {height, width, 4}, {pixels, stbi_image_free}};
}

SharedBytes inflate(std::string_view deflated, uint64_t size) {
  // stb_image reads a little ahead, and takes the end of its input for damage.
  constexpr size_t slack = 8;
  if (size > INT_MAX || deflated.size() > INT_MAX - slack) {
    fail("it is compressed and larger than 2 GB; save it without compression");
  }
  if (size > deflated.size() * best_deflate_ratio) fail("it is damaged");
  const std::string padded = std::string(deflated) + std::string(slack, '\0');
  const auto content = std::make_shared<std::string>(size, '\0');
  const int written = stbi_zlib_decode_noheader_buffer(
      content->data(), static_cast<int>(size), padded.data(), static_cast<int>(padded.size()));
  if (written != static_cast<int>(size)) fail("it is damaged");
  return {content, *content};
}

}  // namespace ingot
