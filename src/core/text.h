// Formatting, errors and log messages.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ingot/error.h"
#include "ingot/log.h"
#include "ingot/tensor.h"

namespace ingot {

std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// An empty line has no parts.
std::vector<std::string> split(std::string_view line, char separator);

/// "[1, 3, 224]".
std::string to_string(const std::vector<int64_t>& numbers);
/// `name` in double quotes, with control characters and invalid UTF-8 escaped.
std::string in_quotes(std::string_view name);
/// The items' names, each in quotes, with commas between them.
template <class Items, class Name>
std::string quoted_names(const Items& items, const Name& name_of) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(in_quotes(std::invoke(name_of, item)));
  return join(names, ", ");
}

bool is_valid_utf8(std::string_view bytes);

namespace detail {

// Ingot's own types print through their `to_string`, which spares each of them a formatter.
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else {
    return (value);
  }
}

template <class T>
using Printable = decltype(printable(std::declval<const T&>()));

// The one place where fmt's formatting code is compiled.
std::string format_packed(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... arguments) {
  return format_packed(pattern, fmt::make_format_args(arguments...));
}

}  // namespace detail

template <class... Args>
using Pattern = fmt::format_string<detail::Printable<Args>...>;

template <class... Args>
std::string text(Pattern<Args...> pattern, const Args&... arguments) {
  return detail::format_printable(pattern, detail::printable(arguments)...);
}

template <class... Args>
[[noreturn]] void fail(Pattern<Args...> pattern, const Args&... arguments) {
  throw Error(text(pattern, arguments...));
}

void log_message(LogLevel level, std::string_view message);

template <class... Args>
void log(LogLevel level, Pattern<Args...> pattern, const Args&... arguments) {
  log_message(level, text(pattern, arguments...));
}

}  // namespace ingot
