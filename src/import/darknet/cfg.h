// The syntax of Darknet's .cfg files.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/numbers.h"
#include "ingot/error.h"

namespace ingot::darknet {

/// An error whose message already gives its line.
class LineError : public Error {
 public:
  LineError(int line, const std::string& reason);
};

/// Hands out a section's values one by one, so that any that is left is known not to be understood.
class Section {
 public:
  Section(std::string section_name, int first_line)
      : name(std::move(section_name)), line(first_line) {}

  /// As in Darknet, the first value of a key counts.
  void set(const std::string& key, const std::string& value, int value_line);

  std::string take_text(const std::string& key, const std::string& fallback);
  /// Without a fallback, the key is required.
  int64_t take_integer(const std::string& key, int64_t least,
                       std::optional<int64_t> fallback = std::nullopt);
  float take_real(const std::string& key, float fallback);
  Ints take_integers(const std::string& key, std::optional<Ints> fallback = std::nullopt);
  std::vector<float> take_reals(const std::string& key);
  void expect_nothing_left(std::span<const char* const> ignored_keys) const;

  /// Throws, with the key's line if it is there.
  [[noreturn]] void refuse(const std::string& key, const std::string& reason) const;

  /// Without the brackets.
  std::string name;
  int line;

 private:
  struct Entry {
    std::string value;
    int line;
    bool is_taken = false;
  };

  const std::string* take(const std::string& key);
  template <class Number>
  std::vector<Number> take_numbers(const std::string& key, const char* wanted);

  std::map<std::string, Entry> entries_;
};

std::vector<Section> parse_cfg(std::string_view content);

}  // namespace ingot::darknet
