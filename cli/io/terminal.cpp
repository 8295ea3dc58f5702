#include "io/terminal.h"

#include <algorithm>
#include <atomic>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "io/platform.h"

namespace ingot::cli {
namespace {

constexpr const char* erase_line = "\r\033[K";
std::atomic<bool> is_progress_shown = false;

std::string escaped(unsigned char code) {
  constexpr const char* digits = "0123456789abcdef";
  return {'\\', 'x', digits[code >> 4], digits[code & 15]};
}

size_t character_count(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {  // U+0080 to U+009F are controls too.
      result += escaped(next);
      ++i;
    } else if (byte < 0x20 || byte == 0x7F) {
      result += escaped(byte);
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string in_quotes(std::string_view name) { return '"' + printable(name) + '"'; }

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) result += separator;
    result += parts[i];
  }
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.emplace_back(text);
  return parts;
}

std::string with_decimals(double number, int decimals) {
  std::ostringstream stream;
  stream << std::fixed << std::setprecision(decimals) << number;
  return stream.str();
}

std::string with_digits(double number, int significant_digits) {
  std::ostringstream stream;
  stream << std::setprecision(significant_digits) << number;
  return stream.str();
}

void print_table(const std::vector<Row>& rows, const std::set<size_t>& number_columns) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], character_count(printable(row[i])));
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - character_count(cell), ' ');
      line += number_columns.contains(i) ? padding + cell : cell + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    std::cout << line << '\n';
  }
}

void say(std::string_view message) {
  clear_progress();
  std::istringstream lines{std::string(message)};
  std::string text = "ingot: ";
  for (std::string line; std::getline(lines, line);) text += printable(line) + '\n';
  std::cerr << text;
}

void show_log_messages(bool verbose) {
  set_log_handler([verbose](LogLevel level, std::string_view message) {
    if (level == LogLevel::debug && !verbose) return;
    say((level == LogLevel::warning ? "warning: " : "") + std::string(message));
  });
}

void show_progress(std::string_view phase, size_t done, size_t total) {
  if (!shows_progress()) return;
  std::string line = erase_line + std::string(phase);
  if (total > 0) line += " " + std::to_string(done) + "/" + std::to_string(total);
  std::cerr << line;
  is_progress_shown = true;
}

void clear_progress() {
  if (is_progress_shown.exchange(false)) std::cerr << erase_line;
}

}  // namespace ingot::cli
