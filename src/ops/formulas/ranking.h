// The order of elements for TopK, ArgMax and NonMaxSuppression, and the overlap of boxes.
#pragma once

#include "ops/formulas/basics.h"

namespace ingot::formulas {

/// A number that sorts as `x` does, and is no wider. NaN is above everything, and -0 equals 0.
template <class T>
INGOT_FORMULA uint64_t order_key(T x) {
  constexpr uint64_t top_bit = uint64_t{1} << (8 * sizeof(T) - 1);
  constexpr uint64_t all_bits = top_bit | (top_bit - 1);
  if constexpr (T(0.5) != T(0) && T(0.5) != T(1)) {
    if (is_nan(x)) return all_bits;
    return x < 0 ? bits_of(x) ^ all_bits : bits_of(x) | top_bit;
  } else if constexpr (T(-1) < T(0)) {
    return (uint64_t(int64_t{x}) ^ top_bit) & all_bits;
  } else {
    return uint64_t{x};
  }
}

/// ArgMax and ArgMin take the element with the highest of these. Both find NaN, as NumPy's do.
template <class T>
INGOT_FORMULA uint64_t extreme_key(T x, bool wants_largest) {
  if (is_nan(x)) return ~uint64_t{0};
  return wants_largest ? order_key(x) : ~order_key(x);
}

struct alignas(16) Ranked {
  uint64_t key;
  int64_t index;

  /// Whether this comes first: higher keys do, and among equal ones lower indices.
  INGOT_FORMULA bool operator<(const Ranked& other) const {
    return key > other.key || (key == other.key && index < other.index);
  }
};

struct Box {
  float low[2];
  float high[2];
  float area;

  /// From two opposite corners, or from the centre and the sides.
  static INGOT_FORMULA Box of(const float* numbers, bool is_centred) {
    Box box;
    for (int axis = 0; axis < 2; ++axis) {
      const float first = numbers[axis];
      const float second = numbers[axis + 2];
      box.low[axis] = is_centred ? first - second / 2 : lesser(first, second);
      box.high[axis] = is_centred ? first + second / 2 : greater(first, second);
    }
    box.area = rounded_product(box.high[0] - box.low[0], box.high[1] - box.low[1]);
    return box;
  }

  /// Whether the intersection over the union is above `threshold`.
  INGOT_FORMULA bool overlaps(const Box& other, float threshold) const {
    const float height = lesser(high[0], other.high[0]) - greater(low[0], other.low[0]);
    const float width = lesser(high[1], other.high[1]) - greater(low[1], other.low[1]);
    if (!(lesser(height, width) > 0)) return false;
    const float shared = rounded_product(height, width);
    return shared / (area + other.area - shared) > threshold;
  }
};

/// NonMaxSuppression's inputs. The last three are single numbers, or null.
struct Detections {
  int64_t batch;
  int64_t classes;
  int64_t count;
  bool are_centred;
  const float* boxes;
  const float* scores;
  const int64_t* most_kept;
  const float* overlap_threshold;
  const float* score_threshold;

  /// A lane is one class of one image.
  INGOT_FORMULA int64_t lanes() const { return batch * classes; }
  INGOT_FORMULA int64_t lane_limit() const {
    return most_kept != nullptr ? clamped<int64_t>(*most_kept, 0, count) : 0;
  }
  INGOT_FORMULA float overlap() const {
    return overlap_threshold != nullptr ? *overlap_threshold : 0;
  }
  INGOT_FORMULA bool admits(float score) const {
    return score_threshold == nullptr || score > *score_threshold;
  }
  INGOT_FORMULA Box box(int64_t lane, int64_t index) const {
    return Box::of(boxes + 4 * (lane / classes * count + index), are_centred);
  }
  INGOT_FORMULA void write_row(int64_t lane, int64_t index, int64_t* row) const {
    row[0] = lane / classes;
    row[1] = lane % classes;
    row[2] = index;
  }
};

}  // namespace ingot::formulas
