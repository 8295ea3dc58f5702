// What the command asks of the operating system.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace ingot::cli {

/// Returns the command line in UTF-8, and makes the console show that.
std::vector<std::string> start_in_utf8(std::span<const char* const> words);
/// On Windows, a path that is made from a string would not read it as UTF-8.
inline std::filesystem::path path_of(const std::string& utf8) {
  return std::u8string(utf8.begin(), utf8.end());
}
bool shows_progress();
/// Returns only if the program, which is `words[0]`, cannot be started.
void become(std::vector<const char*> words);

}  // namespace ingot::cli
