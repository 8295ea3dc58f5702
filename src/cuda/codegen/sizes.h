// Sizes in generated code: static ones become literals and dynamic ones arguments, so that one
// kernel serves every shape.
#pragma once

#include <algorithm>

#include "cuda/kernel.h"

namespace ingot::cuda {

class SizeArguments {
 public:
  /// `array` is how the kernel reaches the arguments.
  explicit SizeArguments(std::string array) : array_(std::move(array)) {}

  /// An expression of the type `i64`.
  std::string operator()(const Dim& size) {
    if (size.is_static()) return text("{}ll", size.value());
    return argument({size, false});
  }

  /// As above, but for a dynamic size it is a `Divisor`.
  std::string divisor(const Dim& size) {
    std::string plain = (*this)(size);
    return size.is_static() ? plain : text("Divisor({}, {})", plain, argument({size, true}));
  }

  /// An array may not be empty, so there is one spare.
  size_t count() const { return dynamic_.size() + 1; }
  Ints values(const SymbolValues& symbols) const {
    Ints words;
    for (const auto& [size, is_reciprocal] : dynamic_) {
      const int64_t value = size.evaluate(symbols);
      words.push_back(is_reciprocal && value > 0 ? static_cast<int64_t>(UINT64_MAX / value)
                                                 : value);
    }
    words.push_back(0);
    return words;
  }

 private:
  /// A size, and whether its reciprocal is wanted.
  using Argument = std::pair<Dim, bool>;

  std::string argument(const Argument& wanted) {
    auto found = std::ranges::find(dynamic_, wanted);
    if (found == dynamic_.end()) found = dynamic_.insert(found, wanted);
    return text("{}[{}]", array_, found - dynamic_.begin());
  }

  std::string array_;
  std::vector<Argument> dynamic_;
};

}  // namespace ingot::cuda
