// Names a kernel's source by all the text that its machine code is compiled from.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::cuda {

struct EmbeddedFile {
  const char* name;
  const char* text;
};

class SourceDigests {
 public:
  /// `files` are those that a source may include.
  explicit SourceDigests(std::span<const EmbeddedFile> files);

  /// A hash of `source` and of each file that it includes, directly or not. Line comments, blank
  /// lines and indentation do not count, so that stored machine code outlives a change to those.
  std::string of(std::string_view source) const;

 private:
  struct Unit {
    explicit Unit(std::string_view source);

    std::string code_hash;
    std::vector<std::string> includes;
  };

  std::map<std::string, Unit> files_;
};

}  // namespace ingot::cuda
