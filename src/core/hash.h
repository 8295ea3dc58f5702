// Hashes for checksums and cache keys.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace ingot {

/// XXH3 of a stream of bytes.
class Hasher {
 public:
  Hasher();
  ~Hasher();
  void add(std::string_view bytes);
  uint64_t finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

uint64_t hash_bytes(std::string_view bytes);
/// 32 hexadecimal digits: wide enough to stand for the content.
std::string content_name(std::string_view bytes);

/// Changes whenever Ingot's source does.
std::string_view build_id();

}  // namespace ingot
