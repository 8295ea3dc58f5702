// Which rows of a table make up each bag of an EmbeddingBag.
#pragma once

#include "ops/formulas/basics.h"

namespace ingot::formulas {

enum class BagMode { sum, mean, max };

struct Bags {
  const int64_t* indices;
  const int64_t* starts;
  const int64_t* ends;
  int64_t index_count;
  int64_t count;
  /// Of the table.
  int64_t rows;
  int64_t columns;

  /// A start or an end, read as Slice reads it.
  INGOT_FORMULA int64_t place(int64_t bound) const {
    return clamped<int64_t>(bound < 0 ? bound + index_count : bound, 0, index_count);
  }
  /// Negative if the index is out of range.
  INGOT_FORMULA int64_t row(int64_t place) const {
    const int64_t index = indices[place];
    if (index >= rows) return -1;
    return index < 0 ? index + rows : index;
  }
  /// The first index of a bag that is out of range. There must be one.
  INGOT_FORMULA int64_t bad_index(int64_t bag) const {
    int64_t at = place(starts[bag]);
    while (row(at) >= 0) ++at;
    return indices[at];
  }
};

}  // namespace ingot::formulas
