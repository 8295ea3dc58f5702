#include "data/input_types.h"

#include <cmath>

#include "core/tensors.h"
#include "core/text.h"

namespace ingot {
namespace {

bool is_integer(DataType type) { return !is_floating(type) && type != DataType::boolean; }

}  // namespace

Tensor with_type_of(const TensorInfo& input, const Tensor& given) {
  const DataType from = given.type();
  if (from == input.type) return given;
  const std::string mismatch =
      text("input {} is {}, but the model takes {}", in_quotes(input.name), from, input.type);
  const bool widens =
      element_bytes(from) < element_bytes(input.type) && element_bytes(input.type) > 2;
  const bool rounds = from == DataType::float64 && input.type == DataType::float32;
  const bool are_real = is_floating(from) && is_floating(input.type);
  if (are_real ? !widens && !rounds : !is_integer(from) || !is_integer(input.type)) {
    throw Error(mismatch);
  }
  Tensor result = converted(given, input.type);
  for (int64_t i = 0; i < given.element_count(); ++i) {
    const double before = real_at(given, i);
    const double after = real_at(result, i);
    if (are_real ? std::isinf(before) != std::isinf(after) : before != after) {
      fail("{}, which cannot hold the value {}", mismatch, before);
    }
  }
  return result;
}

}  // namespace ingot
