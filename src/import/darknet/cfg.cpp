#include "import/darknet/cfg.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/text.h"

namespace ingot::darknet {
namespace {

/// Darknet drops all white space, wherever it stands.
std::string without_comment_and_spaces(std::string_view line) {
  std::string kept(line.substr(0, line.find_first_of("#;")));
  for (const std::string_view invisible : {"\xEF\xBB\xBF", "\xC2\xA0", " ", "\t", "\f", "\x1A"}) {
    for (size_t at = 0; (at = kept.find(invisible, at)) != std::string::npos;) {
      kept.erase(at, invisible.size());
    }
  }
  return kept;
}

/// Windows' editors save UTF-16 too. Only comments may hold more than ASCII.
std::string as_single_bytes(std::string_view content) {
  const bool is_little_endian = content.starts_with("\xFF\xFE");
  if (!is_little_endian && !content.starts_with("\xFE\xFF")) return std::string(content);
  std::string narrow;
  for (size_t at = 2; at + 1 < content.size(); at += 2) {
    const char low = content[is_little_endian ? at : at + 1];
    const char high = content[is_little_endian ? at + 1 : at];
    narrow += high == 0 ? low : '?';
  }
  return narrow;
}

std::string shown(std::string_view line) {
  constexpr size_t longest = 60;
  return in_quotes(line.substr(0, longest));
}

}  // namespace

LineError::LineError(int line, const std::string& reason)
    : Error(text("line {}: {}", line, reason)) {}

void Section::set(const std::string& key, const std::string& value, int value_line) {
  const Entry& first = entries_.emplace(key, Entry{value, value_line}).first->second;
  if (first.value == value) return;
  log(LogLevel::warning, "line {} of the .cfg is ignored, because line {} has set {} already",
      value_line, first.line, in_quotes(key));
}

void Section::refuse(const std::string& key, const std::string& reason) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) throw LineError(line, text("[{}] needs {}", name, key));
  throw LineError(found->second.line,
                  text("{} is {}, but {}", key, shown(found->second.value), reason));
}

const std::string* Section::take(const std::string& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  found->second.is_taken = true;
  return &found->second.value;
}

template <class Number>
std::vector<Number> Section::take_numbers(const std::string& key, const char* wanted) {
  const std::string* value = take(key);
  if (value == nullptr || value->empty()) refuse(key, text("must be {}", wanted));
  std::vector<Number> numbers;
  const char* end = value->data() + value->size();
  for (const char* next = value->data(); next != end;) {
    if (*next == '+') ++next;
    const auto [stop, status] = std::from_chars(next, end, numbers.emplace_back());
    if (status != std::errc() || (stop != end && *stop != ',') || !std::isfinite(numbers.back())) {
      refuse(key, text("must be {}", wanted));
    }
    next = stop == end ? end : stop + 1;
  }
  return numbers;
}

std::string Section::take_text(const std::string& key, const std::string& fallback) {
  const std::string* value = take(key);
  return value != nullptr ? *value : fallback;
}

int64_t Section::take_integer(const std::string& key, int64_t least,
                              std::optional<int64_t> fallback) {
  if (fallback && !entries_.contains(key)) return *fallback;
  const std::vector<int32_t> numbers = take_numbers<int32_t>(key, "an integer");
  if (numbers.size() != 1) refuse(key, "must be one integer");
  if (numbers[0] < least) refuse(key, text("must be {} or more", least));
  return numbers[0];
}

float Section::take_real(const std::string& key, float fallback) {
  if (!entries_.contains(key)) return fallback;
  const std::vector<float> numbers = take_numbers<float>(key, "a number");
  if (numbers.size() != 1) refuse(key, "must be one number");
  return numbers[0];
}

Ints Section::take_integers(const std::string& key, std::optional<Ints> fallback) {
  if (fallback && !entries_.contains(key)) return *fallback;
  const std::vector<int32_t> numbers = take_numbers<int32_t>(key, "a list of integers");
  return {numbers.begin(), numbers.end()};
}

std::vector<float> Section::take_reals(const std::string& key) {
  return take_numbers<float>(key, "a list of numbers");
}

void Section::expect_nothing_left(std::span<const char* const> ignored_keys) const {
  for (const auto& [key, entry] : entries_) {
    if (entry.is_taken || std::ranges::count(ignored_keys, key) > 0) continue;
    throw LineError(entry.line, text("the key {} of [{}] is not supported", shown(key), name));
  }
}

std::vector<Section> parse_cfg(std::string_view content) {
  const std::string bytes = as_single_bytes(content);
  std::vector<Section> sections;
  int number = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::string_view whole = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(whole.size());
    rest.remove_prefix(std::min<size_t>(rest.size(), rest.starts_with("\r\n") ? 2 : 1));
    ++number;
    const std::string line = without_comment_and_spaces(whole);
    if (line.empty()) continue;
    if (line.starts_with('[') && line.ends_with(']')) {
      sections.emplace_back(line.substr(1, line.size() - 2), number);
      continue;
    }
    const size_t sign = line.find('=');
    if (sign == std::string::npos || sign == 0) {
      throw LineError(number, text("{} is neither [section] nor key=value", shown(whole)));
    }
    if (sections.empty()) throw LineError(number, text("{} comes before [net]", shown(whole)));
    sections.back().set(line.substr(0, sign), line.substr(sign + 1), number);
  }
  return sections;
}

}  // namespace ingot::darknet
