// Operators that pick elements by their order.
#pragma once

#include "ops/formulas/ranking.h"
#include "ops/operator.h"

namespace ingot {

/// ArgMax and ArgMin.
class ArgExtreme final : public Operator {
 public:
  ArgExtreme(AttributeReader& attributes, bool largest)
      : wants_largest(largest),
        keeps_axis(attributes.take_flag("keepdims", true)),
        prefers_last(attributes.take_flag("select_last_index", false)),
        axis_(attributes.take_int("axis", 0)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

  bool wants_largest;
  bool keeps_axis;
  bool prefers_last;

 private:
  int64_t axis_;
};

class TopK final : public Operator {
 public:
  explicit TopK(AttributeReader& attributes);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

  bool wants_largest;

 private:
  int64_t axis_;
};

class NonMaxSuppression final : public Operator {
 public:
  enum Input : size_t { boxes, scores, most_kept, overlap_threshold, score_threshold, input_count };

  explicit NonMaxSuppression(AttributeReader& attributes)
      : are_centred(attributes.take_flag("center_point_box", false)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  bool are_centred;

 private:
  /// The rows of the result, one after the other.
  Ints select(InputTensors inputs) const;
};

}  // namespace ingot
