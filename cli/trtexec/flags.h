// The syntax of trtexec's command line, and its log.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ingot::cli::trtexec {

/// Writes a line with a time stamp and a severity: 'V', 'I', 'W' or 'E'.
void report(char severity, const std::string& message);

class Flags {
 public:
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  /// Refuses unknown flags and unsupported ones, and notes those that mean nothing here.
  explicit Flags(const std::vector<std::string>& words);
  static std::string help();

  bool has(const std::string& name) const { return values_.contains(name); }
  /// The last value, or nothing.
  std::string text(const std::string& name) const;
  std::vector<std::string> all(const std::string& name) const;
  double number(const std::string& name, double fallback, double least = 0) const;
  std::vector<double> numbers(const std::string& name, const std::string& fallback) const;
  /// A list of "name:value".
  Pairs pairs(const std::string& name) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace ingot::cli::trtexec
