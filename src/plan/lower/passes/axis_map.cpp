#include "plan/lower/passes/axis_map.h"

#include <algorithm>

#include "ingot/error.h"

namespace ingot {

std::optional<AxisMap> AxisMap::between(const Strided& reader, const Strided& writer) {
  try {
    Ints order = writer.storage_order();
    std::erase_if(order, [&](int64_t axis) { return writer.shape[axis] == 1; });
    for (const int64_t axis : order) {
      if (writer.strides[axis] == 0 || !writer.strides[axis].is_never_negative()) return {};
    }
    AxisMap map;
    for (size_t axis = 0; axis < reader.shape.size(); ++axis) {
      if (!map.add_axes(reader, axis, writer, order)) return {};
    }
    if (!map.find_start(reader.offset - writer.offset, writer, order)) return {};
    // Nothing lies beyond the ends of the outermost axis.
    for (size_t i = 1; i < order.size(); ++i) {
      if (!map.stays_inside(writer, order[i])) return {};
    }
    return map;
  } catch (const Error&) {
    return {};  // The formulas of the sizes grow too long.
  }
}

bool AxisMap::add_axes(const Strided& reader, size_t axis, const Strided& writer,
                       const Ints& order) {
  if (reader.shape[axis] == 1) return true;
  const auto first = std::ssize(axes_);
  Axis rest{reader.shape[axis], axis, 1};
  while (reader.strides[axis] != 0) {
    const Dim stride = reader.strides[axis] * rest.reader_step;
    const auto along = std::ranges::find_if(order, [&](int64_t candidate) {
      return exact_div(stride, writer.strides[candidate]).has_value();
    });
    if (along == order.end()) return false;
    rest.writer_axis = *along;
    rest.writer_step = exact_div(stride, writer.strides[*along]).value();
    if (along == order.begin() || !rest.writer_step.is_never_negative()) break;
    const std::optional<Dim> inner = exact_div(writer.shape[*along], rest.writer_step);
    const std::optional<Dim> outer = inner ? exact_div(rest.size, *inner) : std::nullopt;
    if (!outer || *outer == 1 || *outer == 0 || *inner == 1) break;
    axes_.insert(axes_.begin() + first, rest)->size = *inner;
    rest.size = *outer;
    rest.reader_step = rest.reader_step * *inner;
  }
  axes_.insert(axes_.begin() + first, rest);
  return true;
}

bool AxisMap::find_start(Dim distance, const Strided& writer, const Ints& order) {
  start_.resize(writer.shape.size());
  for (const int64_t axis : order) {
    const Dim& stride = writer.strides[axis];
    start_[axis] = stride.is_static() && distance.is_static()
                       ? floor_div(distance, stride)
                       : exact_div(distance, stride).value_or(0);
    distance = distance - start_[axis] * stride;
  }
  return distance == 0;
}

bool AxisMap::stays_inside(const Strided& writer, size_t axis) const {
  Dim lowest = start_[axis];
  Dim highest = start_[axis];
  for (const Axis& walk : axes_) {
    if (walk.writer_axis != axis) continue;
    const bool goes_forwards = walk.writer_step.is_never_negative();
    if (!goes_forwards && !(walk.writer_step * -1).is_never_negative()) return false;
    Dim& end = goes_forwards ? highest : lowest;
    end = end + walk.writer_step * (walk.size - 1);
  }
  return lowest.is_never_negative() && (writer.shape[axis] - 1 - highest).is_never_negative();
}

Strided AxisMap::from_reader(const Strided& layout) const {
  Strided result{{}, {}, layout.offset};
  for (const Axis& axis : axes_) {
    result.shape.push_back(axis.size);
    result.strides.push_back(layout.strides[axis.reader_axis] * axis.reader_step);
  }
  return result;
}

Strided AxisMap::from_writer(const Strided& layout) const {
  Strided result{{}, {}, layout.offset};
  for (size_t axis = 0; axis < start_.size(); ++axis) {
    result.offset = result.offset + start_[axis] * layout.strides[axis];
  }
  for (const Axis& axis : axes_) {
    result.shape.push_back(axis.size);
    result.strides.push_back(layout.strides[axis.writer_axis] * axis.writer_step);
  }
  return result;
}

size_t AxisMap::axes_from_first(size_t count) const {
  return std::ranges::count_if(axes_, [&](const Axis& axis) { return axis.reader_axis < count; });
}

}  // namespace ingot
