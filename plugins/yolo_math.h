// What a YOLO layer computes, written once for the CPU and the GPU.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace ingot::plugin::yolo {

constexpr int most_anchors = 32;
/// An anchor's channels are x, y, width, height and objectness, and then the classes.
constexpr int objectness_channel = 4;
constexpr int first_class_channel = 5;

struct Head {
  int class_count;
  int anchor_count;
  float scale_xy;
  float least_objectness;
  /// The layer before has applied the sigmoid, and sizes are squared, not exponentiated.
  bool has_new_coords;
  /// Width and height, as parts of the image.
  float anchors[most_anchors][2];
};

/// The tensors of one call. `T` is how its reals are stored. Boxes are numbered by image, anchor,
/// row and column.
template <class T>
struct Problem {
  Head head;
  long long rows;
  long long columns;
  const T* input;
  /// The boxes, or the activated input where the layer does not decode.
  T* output;
  T* scores;

  long long cells() const { return rows * columns; }
  int channels() const { return first_class_channel + head.class_count; }

  float activated(float value, int channel) const {
    if (channel == 2 || channel == 3) return value;
    if (!head.has_new_coords) value = 1 / (1 + expf(-value));
    return channel < 2 ? value * head.scale_xy - (head.scale_xy - 1) / 2 : value;
  }

  void activate(long long element) const {
    output[element] = activated(input[element], static_cast<int>(element / cells() % channels()));
  }

  /// The box's first channel. The others are `cells()` apart.
  const T* values_of(long long box) const {
    return input + box / cells() * channels() * cells() + box % cells();
  }
  float read(const T* values, int channel) const {
    return activated(values[channel * cells()], channel);
  }

  void write_box(long long box) const {
    const T* values = values_of(box);
    const long long place[] = {box % columns, box / columns % rows};
    const long long grid[] = {columns, rows};
    for (int axis = 0; axis < 2; ++axis) {
      const float centre = (place[axis] + read(values, axis)) / grid[axis];
      const float code = read(values, axis + 2);
      const float size = (head.has_new_coords ? 4 * code * code : expf(code)) *
                         head.anchors[box / cells() % head.anchor_count][axis];
      output[4 * box + axis] = centre - size / 2;
      output[4 * box + axis + 2] = centre + size / 2;
    }
  }

  /// Writes every `stride`th of the box's scores, from `first` on.
  void write_scores(long long box, int first, int stride) const {
    const T* values = values_of(box);
    const float objectness = read(values, objectness_channel);
    T* row = scores + box * head.class_count;
    if (objectness <= head.least_objectness) {
      for (int i = first; i < head.class_count; i += stride) row[i] = 0.0F;
      return;
    }
    for (int i = first; i < head.class_count; i += stride) {
      row[i] = objectness * read(values, first_class_channel + i);
    }
  }
};

/// On the GPU, this many threads share a box's classes.
constexpr int threads_per_box = 8;

}  // namespace ingot::plugin::yolo
