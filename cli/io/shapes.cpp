#include "io/shapes.h"

#include <charconv>

#include "commands/arguments.h"
#include "io/terminal.h"

namespace ingot::cli {
namespace {

constexpr std::string_view no_axes = "scalar";

[[noreturn]] void reject(const std::string& argument) {
  throw UsageError("--shape takes NAME=1x3x224x224 or NAME=MIN:OPT:MAX, not " +
                   in_quotes(argument));
}

std::vector<int64_t> parse_shape(std::string_view text, const std::string& argument) {
  std::vector<int64_t> shape;
  if (text == no_axes) return shape;
  for (const std::string& digits : split(text, 'x')) {
    int64_t size = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size() || size < 0)
      reject(argument);
    shape.push_back(size);
  }
  return shape;
}

}  // namespace

std::map<std::string, ShapeRange> parse_shapes(const std::vector<std::string>& arguments) {
  std::map<std::string, ShapeRange> result;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.rfind('=');  // The name may hold one too.
    if (equals == std::string::npos) reject(argument);
    std::vector<std::vector<int64_t>> shapes;
    for (const std::string& text : split(argument.substr(equals + 1), ':')) {
      shapes.push_back(parse_shape(text, argument));
    }
    if (shapes.size() != 1 && shapes.size() != 3) reject(argument);
    const ShapeRange range{shapes.front(), shapes[shapes.size() / 2], shapes.back()};
    const std::string name = argument.substr(0, equals);
    if (!result.emplace(name, range).second) {
      throw UsageError("--shape is given twice for " + in_quotes(name));
    }
  }
  return result;
}

std::string shape_text(const std::vector<int64_t>& shape) {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return shape.empty() ? std::string(no_axes) : joined(sizes, "x");
}

}  // namespace ingot::cli
