// Where each of a scatter's updates goes.
#pragma once

#include "ops/formulas/basics.h"

namespace ingot::formulas {

/// One run of a `ScatterDesc`.
struct ScatterArgs {
  static constexpr int most_axes = 8;

  struct Axis {
    int64_t size;
    int64_t update_stride;
    int64_t index_stride;
    int64_t output_stride;
  };

  struct Offsets {
    int64_t update;
    int64_t index;
    int64_t output;
  };

  /// Of the update with this number, before the indices move it.
  INGOT_FORMULA Offsets offsets_of(int64_t number, int rank) const {
    Offsets offsets{0, 0, 0};
    for (int axis = rank - 1; axis >= 0; --axis) {
      const int64_t at = axis == 0 ? number : number % walk[axis].size;
      if (axis > 0) number /= walk[axis].size;
      offsets.update += at * walk[axis].update_stride;
      offsets.index += at * walk[axis].index_stride;
      offsets.output += at * walk[axis].output_stride;
    }
    return offsets;
  }

  /// How far the `depth` indices from `first` on move an update. Negative if one is out of range.
  template <class Index>
  INGOT_FORMULA int64_t shift_by(int64_t first, int depth) const {
    int64_t shift = 0;
    for (int k = 0; k < depth; ++k) {
      const int64_t index = static_cast<const Index*>(indices)[first + k * index_stride];
      if (index < -sizes[k] || index >= sizes[k]) return -1;
      shift += (index < 0 ? index + sizes[k] : index) * strides[k];
    }
    return shift;
  }

  /// Where `shift_by` is negative, calls `report(index, size)` with an index that is out of range.
  template <class Index, class Report>
  INGOT_FORMULA void find_bad_index(int64_t first, int depth, const Report& report) const {
    for (int k = 0; k < depth; ++k) {
      const int64_t index = static_cast<const Index*>(indices)[first + k * index_stride];
      if (index < -sizes[k] || index >= sizes[k]) return report(index, sizes[k]);
    }
  }

  const void* updates;
  const void* indices;
  void* output;
  int64_t count;
  int64_t index_stride;
  Axis walk[most_axes];
  int64_t sizes[most_axes];
  int64_t strides[most_axes];
};

}  // namespace ingot::formulas
