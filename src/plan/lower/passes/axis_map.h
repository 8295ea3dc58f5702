// Relates the positions of a step that reads a buffer to those of the step that wrote it.
#pragma once

#include "ops/strided.h"

namespace ingot {

/// Reshapes, transposes, slices and broadcasts between two steps leave only strides behind. Once
/// some of the reader's axes are split, each of them walks along one axis of the writer, and the
/// operands of both steps can be laid along the same axes.
class AxisMap {
 public:
  /// Both are layouts in one buffer, and all that `reader` reads must be written by `writer`.
  /// Nothing if a walk would run over the end of an axis, or cannot be shown not to.
  static std::optional<AxisMap> between(const Strided& reader, const Strided& writer);

  /// These take a layout with the shape of the reader, or of the writer.
  Strided from_reader(const Strided& layout) const;
  Strided from_writer(const Strided& layout) const;
  /// How many of the split axes come from the reader's first `count`.
  size_t axes_from_first(size_t count) const;

 private:
  struct Axis {
    Dim size;
    size_t reader_axis;
    Dim reader_step;
    /// The step is 0 where the reader broadcasts.
    size_t writer_axis = 0;
    Dim writer_step = 0;
  };

  bool add_axes(const Strided& reader, size_t axis, const Strided& writer, const Ints& order);
  bool find_start(Dim distance, const Strided& writer, const Ints& order);
  bool stays_inside(const Strided& writer, size_t axis) const;

  std::vector<Axis> axes_;
  /// The writer's position at the reader's first element.
  Shape start_;
};

}  // namespace ingot
