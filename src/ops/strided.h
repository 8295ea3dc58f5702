// Strided layouts, which let views share a buffer.
#pragma once

#include "core/dim.h"

namespace ingot {

/// Where a tensor's elements lie in a buffer. Strides and offset count elements.
struct Strided {
  Shape shape;
  Shape strides;
  Dim offset;

  static Strided dense(const Shape& shape);
  /// Dense, with the axes stored in `order`, outermost first.
  static Strided dense(const Shape& shape, const Ints& order);

  /// Whether the elements follow each other without gaps when the axes are taken in `order`.
  bool is_dense(const Ints& order) const;
  bool is_dense() const { return is_dense(first_integers(shape.size())); }
  /// The order of the axes in memory, outermost first, as far as it can be told.
  Ints storage_order() const;

  /// An order near `storage_order` in which a dense copy can be `reshaped`.
  Ints order_for_reshape(const Shape& target) const;

  Strided transposed(const Ints& permutation) const;
  Strided broadcast_to(const Shape& target) const;
  /// Nothing if the elements would have to move.
  std::optional<Strided> reshaped(const Shape& target) const;
  /// `count` elements along `axis`, from `start`, `step` apart.
  Strided sliced(size_t axis, const Dim& start, const Dim& count, int64_t step = 1) const;

  bool operator==(const Strided&) const = default;
};

/// Drops the axes of size 1 from layouts of one shape, and merges those that all allow to merge.
void merge_axes(const std::vector<Strided*>& layouts);

}  // namespace ingot
