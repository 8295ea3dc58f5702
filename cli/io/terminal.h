// Text for people: results on stdout, messages and progress on stderr.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/ingot.h"

namespace ingot::cli {

/// `text` with its control characters escaped, so that a name cannot steer the terminal.
std::string printable(std::string_view text);
std::string in_quotes(std::string_view name);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
std::string with_decimals(double number, int decimals);
std::string with_digits(double number, int significant_digits);

using Row = std::vector<std::string>;
/// Prints aligned columns; those in `number_columns` are aligned to the right.
void print_table(const std::vector<Row>& rows, const std::set<size_t>& number_columns = {});

/// Writes "ingot: message" on stderr.
void say(std::string_view message);
void show_log_messages(bool verbose);

/// Keeps one line of progress on stderr, if that is a terminal.
void show_progress(std::string_view phase, size_t done, size_t total);
void clear_progress();

}  // namespace ingot::cli
