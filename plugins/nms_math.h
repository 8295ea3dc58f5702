// What non-maximum suppression computes, written once for the CPU and the GPU.
//
// Every kind is one algorithm. Pairs of a box and a class are visited by falling score, and each is
// kept unless a kept one overlaps it, until the output is full. Of equal scores, the lower box and
// then the lower class comes first.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace ingot::plugin::nms {

constexpr int no_limit = 0x7FFFFFFF;

struct Rules {
  /// Both are inclusive. `least_score` is a logit if the scores are.
  float least_score = 0;
  float least_overlap = 0;
  int most_outputs = 0;
  /// How many of the best pairs are visited: in all, and of each class.
  int most_visits = no_limit;
  int most_visits_of_class = no_limit;
  int background = -1;
  bool has_logits = false;
  bool has_centres = false;
  bool ignores_classes = false;
  bool clips = false;
  /// BatchedNMS gives classes as reals, and pads them with -1.
  bool has_real_classes = false;
  /// Whether a fifth output says which box each detection is.
  bool gives_positions = false;
  /// Added to the sides of a box, and of the part that two share: 1 where pixels are counted.
  float box_margin = 0;
  float shared_margin = 0;
  /// DIoU takes (distance of centres / enclosing diagonal)^(2 * power) from the overlap.
  bool subtracts_distance = false;
  float distance_power = 0;
};

struct alignas(16) Box {
  float left;
  float top;
  float right;
  float bottom;
};

/// A pair's score and then its inverted index, so that larger keys are visited first.
using Key = unsigned long long;

inline unsigned index_of(Key key) { return ~static_cast<unsigned>(key); }

inline Key make_key(unsigned score_bits, unsigned index) {
  constexpr unsigned sign = 0x80000000;
  if (score_bits == sign) score_bits = 0;
  const unsigned ordered = (score_bits & sign) != 0 ? ~score_bits : score_bits | sign;
  return Key{ordered} << 32 | ~index;
}

inline float smaller(float a, float b) { return a < b ? a : b; }
inline float larger(float a, float b) { return a > b ? a : b; }

inline Box in_order(const Box& box) {
  return {smaller(box.left, box.right), smaller(box.top, box.bottom), larger(box.left, box.right),
          larger(box.top, box.bottom)};
}

inline float distance_penalty(const Box& a, const Box& b, float power) {
  const float width = larger(a.right, b.right) - smaller(a.left, b.left);
  const float height = larger(a.bottom, b.bottom) - smaller(a.top, b.top);
  const float across = (a.left + a.right - b.left - b.right) / 2;
  const float down = (a.top + a.bottom - b.top - b.bottom) / 2;
  const float diagonal = width * width + height * height;
  return diagonal > 0 ? powf((across * across + down * down) / diagonal, power) : 0;
}

/// Both boxes have their corners in order.
inline bool overlaps(const Box& a, const Box& b, const Rules& rules) {
  const auto area = [&](const Box& box) {
    return (box.right - box.left + rules.box_margin) * (box.bottom - box.top + rules.box_margin);
  };
  const float width = smaller(a.right, b.right) - larger(a.left, b.left);
  const float height = smaller(a.bottom, b.bottom) - larger(a.top, b.top);
  float overlap = 0;
  if (width >= 0 && height >= 0) {
    const float shared = (width + rules.shared_margin) * (height + rules.shared_margin);
    if (shared > 0) overlap = shared / (area(a) + area(b) - shared);
  }
  if (rules.subtracts_distance && overlap >= rules.least_overlap) {
    overlap -= distance_penalty(a, b, rules.distance_power);
  }
  return overlap >= rules.least_overlap;
}

/// The tensors of one call. `T` is how its reals are stored.
template <class T>
struct Problem {
  Rules rules;
  int box_count;
  int class_count;
  bool has_box_for_each_class;
  bool has_anchors_for_each_image;
  const T* boxes;
  const T* scores;
  /// May be null.
  const T* anchors;
  int* found_counts;
  T* found_boxes;
  T* found_scores;
  void* found_classes;
  /// The position of each detection's box among its image's. May be null.
  int* found_positions;

  int pair_count() const { return box_count * class_count; }
  const T* scores_of(long long image) const { return scores + image * pair_count(); }

  /// A NaN is never a candidate.
  bool is_candidate(float score, unsigned pair) const {
    if (!(score >= rules.least_score)) return false;
    return rules.background < 0 || static_cast<int>(pair % class_count) != rules.background;
  }

  /// As corners, which may be in any order.
  Box box_of(long long image, unsigned pair) const {
    const long long box = pair / class_count;
    const T* code = boxes + 4 * (has_box_for_each_class ? image * pair_count() + pair
                                                        : image * box_count + box);
    float value[4] = {code[0], code[1], code[2], code[3]};
    if (anchors != nullptr) {
      apply_anchor(anchors + 4 * (has_anchors_for_each_image ? image * box_count + box : box),
                   value);
    }
    if (!rules.has_centres) return {value[0], value[1], value[2], value[3]};
    return {value[0] - value[2] / 2, value[1] - value[3] / 2, value[0] + value[2] / 2,
            value[1] + value[3] / 2};
  }

  void apply_anchor(const T* anchor, float (&value)[4]) const {
    for (int axis = 0; axis < 2; ++axis) {
      const float first = anchor[axis];
      const float second = anchor[axis + 2];
      value[axis] = (rules.has_centres ? value[axis] * second : value[axis]) + first;
      value[axis + 2] =
          rules.has_centres ? expf(value[axis + 2]) * second : value[axis + 2] + second;
    }
  }

  void write_detection(long long image, int place, unsigned pair) const {
    const float score = scores_of(image)[pair];
    write(image, place, box_of(image, pair), rules.has_logits ? 1 / (1 + expf(-score)) : score,
          static_cast<int>(pair % class_count));
    write_position(image, place,
                   static_cast<int>(has_box_for_each_class ? pair : pair / class_count));
  }

  void write_padding(long long image, int place) const {
    write(image, place, {0, 0, 0, 0}, 0, rules.has_real_classes ? -1 : 0);
    write_position(image, place, -1);
  }

  void write_position(long long image, int place, int position) const {
    if (found_positions != nullptr) found_positions[image * rules.most_outputs + place] = position;
  }

  void write(long long image, int place, const Box& box, float score, int label) const {
    const long long row = image * rules.most_outputs + place;
    const float corners[] = {box.left, box.top, box.right, box.bottom};
    for (int i = 0; i < 4; ++i) {
      found_boxes[4 * row + i] = rules.clips ? larger(smaller(corners[i], 1), 0) : corners[i];
    }
    found_scores[row] = score;
    if (rules.has_real_classes) {
      static_cast<T*>(found_classes)[row] = static_cast<float>(label);
    } else {
      static_cast<int*>(found_classes)[row] = label;
    }
  }
};

struct Kept {
  Box box;
  int label;
  unsigned pair;
};

/// The GPU first sorts candidates into this many bins of scores.
constexpr int bin_count = 4096;
constexpr int block_threads = 1024;

/// The GPU's workspace. Each list has one part for each image.
struct Scratch {
  Kept* kept;
  /// For each bin: its candidates, how many of them have been placed, and where it starts.
  int* bin_sizes;
  int* bin_fills;
  int* bin_starts;
  /// The candidates that have been visited, by class.
  int* class_visits;
  int* sorted_counts;
  /// Pairs, by bin.
  unsigned* sorted;
};

}  // namespace ingot::plugin::nms
