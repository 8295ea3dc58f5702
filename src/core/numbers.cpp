#include "core/numbers.h"

#include <numeric>
#include <utility>

#include "core/text.h"

namespace ingot {

int64_t checked_add(int64_t a, int64_t b) {
  if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b)
    fail("the size {} + {} overflows 64 bits", a, b);
  return a + b;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  // Nearly all sizes are spared the division.
  if (std::in_range<int32_t>(a) && std::in_range<int32_t>(b)) return a * b;
  const auto wrapped = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  if (b == -1 ? a == INT64_MIN : b != 0 && wrapped / b != a) {
    fail("the size {} * {} overflows 64 bits", a, b);
  }
  return wrapped;
}

int64_t product(const Ints& numbers) {
  int64_t result = 1;
  for (const int64_t number : numbers) result = checked_multiply(result, number);
  return result;
}

Ints dense_strides(const Ints& shape) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checked_multiply(stride, shape[axis]);
  }
  return strides;
}

Ints first_integers(size_t count) {
  Ints result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

}  // namespace ingot
