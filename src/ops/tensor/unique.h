// Unique: the distinct elements or slices of a tensor.
#pragma once

#include "ops/operator.h"

namespace ingot {

class Unique final : public Operator {
 public:
  explicit Unique(AttributeReader& attributes)
      : axis_(attributes.take<int64_t>("axis")), is_sorted_(attributes.take_flag("sorted", true)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  bool is_sorted() const { return is_sorted_; }

 private:
  Lanes lanes_of(const Tensor& x) const;
  /// The positions of equal slices, in the order of the result.
  std::vector<Ints> groups_of(const Tensor& x) const;

  std::optional<int64_t> axis_;
  bool is_sorted_;
};

}  // namespace ingot
