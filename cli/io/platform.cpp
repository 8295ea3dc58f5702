#include "io/platform.h"

#if defined(_WIN32)
#include <windows.h>
// It needs the one above.
#include <shellapi.h>
#else
#include <unistd.h>
#endif

namespace ingot::cli {

#if defined(_WIN32)
std::vector<std::string> start_in_utf8(std::span<const char* const> /*words*/) {
  SetConsoleOutputCP(CP_UTF8);
  int count = 0;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> words;
  for (const wchar_t* word : std::span(wide, count)) {
    const std::u8string text = std::filesystem::path(word).u8string();
    words.emplace_back(text.begin(), text.end());
  }
  LocalFree(wide);
  return words;
}

bool shows_progress() {
  const HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(console, &mode) &&
         SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

// Only `serve` and `chat` need this, and the Python package is not built for Windows.
void become(std::vector<const char*> /*words*/) {}
#else
std::vector<std::string> start_in_utf8(std::span<const char* const> words) {
  return {words.begin(), words.end()};
}

bool shows_progress() { return isatty(STDERR_FILENO) != 0; }

void become(std::vector<const char*> words) {
  words.push_back(nullptr);
  execvp(words.front(), const_cast<char* const*>(words.data()));
}
#endif

}  // namespace ingot::cli
