// A node's attributes, which keep track of the ones that have been read.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/numbers.h"
#include "ingot/tensor.h"

namespace ingot {

class Graph;
using Subgraph = std::shared_ptr<Graph>;

/// Stands for an attribute of a kind that no operator here takes.
struct OtherAttribute {};

using Attribute = std::variant<OtherAttribute, int64_t, float, std::string, Ints,
                               std::vector<float>, Tensor, Subgraph, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

bool are_identical(const Attributes& a, const Attributes& b);

/// Hands out attributes one by one. Any that is left at the end was not understood, and ignoring it
/// would be a silent wrong answer.
class AttributeReader {
 public:
  explicit AttributeReader(Attributes attributes) : left_(std::move(attributes)) {}

  /// Throws if the attribute is of another kind.
  template <class T>
  std::optional<T> take(const std::string& name);
  template <class T>
  T take_required(const std::string& name);

  int64_t take_int(const std::string& name, int64_t fallback);
  bool take_flag(const std::string& name, bool fallback);
  float take_float(const std::string& name, float fallback);
  /// The position of the attribute's value among `choices`, of which the first is the default.
  size_t take_choice(const std::string& name, const std::vector<std::string>& choices);
  Attributes take_rest();

  void expect_nothing_left() const;

 private:
  Attributes left_;
};

}  // namespace ingot
