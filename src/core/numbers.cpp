#include "core/numbers.h"

#include <numeric>

#include "core/text.h"

namespace ingot {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("the size {} * {} overflows 64 bits", a, b);
  return result;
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
