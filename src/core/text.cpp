// fmt is compiled here, so that the library does not depend on a shared libfmt.
#define FMT_HEADER_ONLY
#include "core/text.h"

#include <fmt/format.h>

#include <cstdio>
#include <mutex>
#include <utility>

namespace ingot {
namespace {

struct LogSink {
  std::mutex mutex;
  LogHandler handler;
};

thread_local const LogHandler* scoped_log_handler = nullptr;

LogSink& log_sink() {
  // Never destroyed: the handler may belong to an interpreter that has already shut down.
  static auto* sink = new LogSink;
  return *sink;
}

/// The length of the UTF-8 character that starts `bytes`, or 0 if it is malformed.
size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  size_t length = 2;
  if (lead >= 0xE0) length = lead >= 0xF0 ? 4 : 3;
  if (bytes.size() < length) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(bytes[i]);
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < smallest[length] || code > 0x10FFFF || is_surrogate ? 0 : length;
}

}  // namespace

std::string detail::format_packed(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) result += separator;
    result += parts[i];
  }
  return result;
}

std::vector<std::string> split(std::string_view line, char separator) {
  std::vector<std::string> parts(line.empty() ? 0 : 1);
  for (const char character : line) {
    if (character == separator) {
      parts.emplace_back();
    } else {
      parts.back() += character;
    }
  }
  return parts;
}

std::string to_string(const std::vector<int64_t>& numbers) {
  std::vector<std::string> parts;
  parts.reserve(numbers.size());
  for (const int64_t number : numbers) parts.push_back(std::to_string(number));
  return "[" + join(parts, ", ") + "]";
}

std::string in_quotes(std::string_view name) {
  std::string result = "\"";
  while (!name.empty()) {
    const size_t length = character_length(name);
    const auto lead = static_cast<unsigned char>(name[0]);
    if (length == 0 || lead < 0x20 || lead == 0x7F) {
      result += text("\\x{:02x}", unsigned{lead});
      name.remove_prefix(1);
    } else {
      result += name.substr(0, length);
      name.remove_prefix(length);
    }
  }
  return result + "\"";
}

bool is_valid_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    if (length == 0) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

void set_log_handler(LogHandler handler) {
  const std::lock_guard lock(log_sink().mutex);
  log_sink().handler = std::move(handler);
}

LogScope::LogScope(LogHandler handler)
    : handler_(std::move(handler)), outer_(std::exchange(scoped_log_handler, &handler_)) {}

LogScope::~LogScope() { scoped_log_handler = outer_; }

void log_message(LogLevel level, std::string_view message) {
  if (scoped_log_handler != nullptr && *scoped_log_handler) {
    return (*scoped_log_handler)(level, message);
  }
  LogHandler handler;
  {
    const std::lock_guard lock(log_sink().mutex);
    handler = log_sink().handler;
  }
  if (handler) {
    handler(level, message);
  } else if (level != LogLevel::debug) {
    const char* prefix = level == LogLevel::warning ? "warning: " : "";
    std::fputs(text("ingot: {}{}\n", prefix, message).c_str(), stderr);
  }
}

}  // namespace ingot
