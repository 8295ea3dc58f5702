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
    auto found = std::ranges::find(dynamic_, size);
    if (found == dynamic_.end()) found = dynamic_.insert(found, size);
    return text("{}[{}]", array_, found - dynamic_.begin());
  }

  /// An array may not be empty, so there is one spare.
  size_t count() const { return dynamic_.size() + 1; }
  Ints values(const SymbolValues& symbols) const {
    return joined(evaluate(dynamic_, symbols), {0});
  }

 private:
  std::string array_;
  Shape dynamic_;
};

}  // namespace ingot::cuda
