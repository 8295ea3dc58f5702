#include "cuda/device/source_digest.h"

#include <algorithm>
#include <set>

#include "core/hash.h"

namespace ingot::cuda {
namespace {

/// Slashes that follow a quote may be part of a string, so such a line keeps its comment.
std::string_view code_of_line(std::string_view line) {
  const size_t comment = line.find("//");
  if (comment < line.find('"')) line = line.substr(0, comment);
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  return line.substr(0, line.find_last_not_of(' ') + 1);
}

}  // namespace

SourceDigests::Unit::Unit(std::string_view source) {
  constexpr std::string_view include = "#include \"";
  std::string code;
  while (!source.empty()) {
    const size_t end = std::min(source.find('\n'), source.size());
    const std::string_view line = code_of_line(source.substr(0, end));
    source.remove_prefix(std::min(end + 1, source.size()));
    if (line.empty()) continue;
    code.append(line).push_back('\n');
    if (const size_t place = line.find(include); place != std::string_view::npos) {
      const std::string_view path = line.substr(place + include.size());
      includes.emplace_back(path.substr(0, path.find('"')));
    }
  }
  code_hash = content_name(code);
}

SourceDigests::SourceDigests(std::span<const EmbeddedFile> files) {
  for (const EmbeddedFile& file : files) files_.emplace(file.name, file.text);
}

std::string SourceDigests::of(std::string_view source) const {
  const Unit main(source);
  std::string hashes = main.code_hash;
  std::set<const Unit*> seen;
  for (std::vector<std::string> pending = main.includes; !pending.empty();) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    for (const auto& [name, file] : files_) {
      // A path may also start at the folder of the file that includes it.
      if (!name.ends_with(path) || !seen.insert(&file).second) continue;
      hashes += file.code_hash;
      pending.insert(pending.end(), file.includes.begin(), file.includes.end());
    }
  }
  return content_name(hashes);
}

}  // namespace ingot::cuda
