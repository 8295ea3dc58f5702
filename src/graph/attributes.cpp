#include "graph/attributes.h"

#include <algorithm>
#include <utility>

#include "core/tensors.h"
#include "core/text.h"

namespace ingot {
namespace {

const char* kind_name(const Attribute& attribute) {
  constexpr const char* names[] = {"of another kind",    "an integer",       "a float",  "a string",
                                   "a list of integers", "a list of floats", "a tensor", "a graph",
                                   "a list of strings"};
  return names[attribute.index()];
}

bool is_identical(const Attribute& a, const Attribute& b) {
  const auto equals_b = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, OtherAttribute>) {
      return false;
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return have_same_bits(value, std::get<T>(b));
    } else {
      return value == std::get<T>(b);
    }
  };
  return a.index() == b.index() && std::visit(equals_b, a);
}

}  // namespace

bool are_identical(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a, b, [](const auto& left, const auto& right) {
    return left.first == right.first && is_identical(left.second, right.second);
  });
}

template <class T>
std::optional<T> AttributeReader::take(const std::string& name) {
  const auto entry = left_.extract(name);
  if (entry.empty()) return std::nullopt;
  if (const T* value = std::get_if<T>(&entry.mapped())) return *value;
  fail("attribute {} must be {}, but is {}", in_quotes(name), kind_name(T{}),
       kind_name(entry.mapped()));
}

template <class T>
T AttributeReader::take_required(const std::string& name) {
  if (auto value = take<T>(name)) return *std::move(value);
  fail("attribute {} is missing", in_quotes(name));
}

template std::optional<int64_t> AttributeReader::take(const std::string&);
template std::optional<float> AttributeReader::take(const std::string&);
template std::optional<std::string> AttributeReader::take(const std::string&);
template std::optional<Ints> AttributeReader::take(const std::string&);
template std::optional<std::vector<float>> AttributeReader::take(const std::string&);
template std::optional<std::vector<std::string>> AttributeReader::take(const std::string&);
template std::optional<Tensor> AttributeReader::take(const std::string&);
template std::optional<Subgraph> AttributeReader::take(const std::string&);
template int64_t AttributeReader::take_required(const std::string&);
template float AttributeReader::take_required(const std::string&);
template Ints AttributeReader::take_required(const std::string&);

int64_t AttributeReader::take_int(const std::string& name, int64_t fallback) {
  return take<int64_t>(name).value_or(fallback);
}

bool AttributeReader::take_flag(const std::string& name, bool fallback) {
  const int64_t value = take_int(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) fail("attribute {} must be 0 or 1, not {}", in_quotes(name), value);
  return value == 1;
}

float AttributeReader::take_float(const std::string& name, float fallback) {
  return take<float>(name).value_or(fallback);
}

size_t AttributeReader::take_choice(const std::string& name,
                                    const std::vector<std::string>& choices) {
  const std::string value = take<std::string>(name).value_or(choices.front());
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    fail("attribute {} is {}, which is not understood; it may be {}", in_quotes(name),
         in_quotes(value), join(choices, ", "));
  }
  return found - choices.begin();
}

Attributes AttributeReader::take_rest() { return std::exchange(left_, {}); }

void AttributeReader::expect_nothing_left() const {
  if (left_.empty()) return;
  fail("{} not understood: {}", left_.size() == 1 ? "an attribute is" : "attributes are",
       quoted_names(left_, &Attributes::value_type::first));
}

}  // namespace ingot
