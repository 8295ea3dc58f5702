#include "ops/strided.h"

#include <algorithm>

#include "ingot/error.h"

namespace ingot {

Strided Strided::dense(const Shape& shape) { return dense(shape, first_integers(shape.size())); }

Strided Strided::dense(const Shape& shape, const Ints& order) {
  Strided result{shape, Shape(shape.size()), 0};
  Dim stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    result.strides[order[i]] = stride;
    stride = stride * shape[order[i]];
  }
  return result;
}

bool Strided::is_dense(const Ints& order) const {
  const Shape wanted = dense(shape, order).strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != wanted[axis]) return false;
  }
  return true;
}

Ints Strided::storage_order() const {
  const Ints sample = evaluate(strides, SymbolValues(symbols_needed(strides), 256));
  // Axes along which nothing moves keep their places, and the others are sorted around them.
  Ints places;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1 && sample[axis] != 0) places.push_back(axis);
  }
  Ints sorted = places;
  std::ranges::stable_sort(sorted, std::greater(), [&](int64_t a) { return std::abs(sample[a]); });
  Ints order = first_integers(shape.size());
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

Ints Strided::order_for_reshape(const Shape& target) const {
  Ints plain = first_integers(shape.size());
  // Each group of axes that the reshape mixes stays in order, where the innermost of them is now.
  Shape boundaries;
  for (size_t axis = 1; axis <= target.size(); ++axis) {
    boundaries.push_back(product(axes_of(target, 0, axis)));
  }
  const Ints stored = storage_order();
  Ints places(shape.size());
  for (size_t first = 0, end = 1; end <= shape.size(); ++end) {
    if (std::ranges::count(boundaries, product(axes_of(shape, 0, end))) == 0) continue;
    int64_t innermost = 0;
    for (int64_t place = 0; place < std::ssize(stored); ++place) {
      const auto axis = static_cast<size_t>(stored[place]);
      if (axis >= first && axis < end && shape[axis] != 1) innermost = place;
    }
    for (; first < end; ++first) places[first] = innermost;
  }
  Ints order = plain;
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return places[axis]; });
  try {
    return order != plain && dense(shape, order).reshaped(target) ? order : plain;
  } catch (const Error&) {
    return plain;  // In that order, the formulas of the strides grow too long.
  }
}

Strided Strided::transposed(const Ints& permutation) const {
  Strided result{{}, {}, offset};
  for (const int64_t axis : permutation) {
    result.shape.push_back(shape[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Strided Strided::broadcast_to(const Shape& target) const {
  Strided result{target, Shape(target.size()), offset};
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // 0 where the size is 1, which for a dynamic size only the run can tell.
    const Dim moves = min_of(max_of(shape[axis] - 1, 0), 1);
    const bool is_kept = shape[axis] == target[added + axis];
    result.strides[added + axis] = is_kept ? strides[axis] : strides[axis] * moves;
  }
  return result;
}

std::optional<Strided> Strided::reshaped(const Shape& target) const {
  Strided runs = *this;
  merge_axes({&runs});
  Strided result = dense(target);
  result.offset = offset;
  if (runs.shape.size() <= 1) {
    for (Dim& stride : result.strides) stride = stride * (runs.shape.empty() ? 1 : runs.strides[0]);
    return result;
  }
  // Each evenly spaced run of elements must be filled exactly by neighbouring target axes.
  size_t runs_left = runs.shape.size();
  Dim filled = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    if (target[axis] == 1) continue;
    if (runs_left == 0) return std::nullopt;
    result.strides[axis] = runs.strides[runs_left - 1] * filled;
    filled = filled * target[axis];
    if (filled == runs.shape[runs_left - 1]) {
      --runs_left;
      filled = 1;
    }
  }
  return runs_left == 0 ? std::optional(result) : std::nullopt;
}

Strided Strided::sliced(size_t axis, const Dim& start, const Dim& count, int64_t step) const {
  Strided result = *this;
  result.offset = offset + start * strides[axis];
  result.shape[axis] = count;
  if (count != 1 && count != 0) result.strides[axis] = strides[axis] * step;
  return result;
}

void merge_axes(const std::vector<Strided*>& layouts) {
  const Shape shape = layouts.front()->shape;
  std::vector<Strided> merged(layouts.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool continues = !merged.front().shape.empty();
    for (size_t i = 0; continues && i < layouts.size(); ++i) {
      continues = merged[i].strides.back() == layouts[i]->strides[axis] * shape[axis];
    }
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (continues) {
        merged[i].shape.back() = merged[i].shape.back() * shape[axis];
        merged[i].strides.back() = layouts[i]->strides[axis];
      } else {
        merged[i].shape.push_back(shape[axis]);
        merged[i].strides.push_back(layouts[i]->strides[axis]);
      }
    }
  }
  for (size_t i = 0; i < layouts.size(); ++i) {
    merged[i].offset = layouts[i]->offset;
    *layouts[i] = std::move(merged[i]);
  }
}

}  // namespace ingot
