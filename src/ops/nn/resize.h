// The Resize operator.
#pragma once

#include "ops/formulas/resizing.h"
#include "ops/operator.h"

namespace ingot {

class Resize final : public Operator {
 public:
  static constexpr size_t roi_input = 1;
  static constexpr size_t scales_input = 2;
  static constexpr size_t sizes_input = 3;

  explicit Resize(AttributeReader& attributes);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  /// The axis that each entry of the lists stands for.
  Ints listed_axes(int64_t rank) const;
  /// Whether the content of a list bears on the result, once the result's shape is known.
  bool reads(const InputInfos& inputs, size_t list) const;
  /// Whether an entry's axis is sure to stay as it is, given that its size does.
  bool keeps_positions(const InputInfos& inputs, int64_t entry) const;

  formulas::ResizeRule rule;

 private:
  std::optional<Shape> sizes_from_scales(Inference& inference, const Shape& sizes) const;
  std::optional<Shape> sizes_from_list(Inference& inference, const Shape& sizes) const;

  std::optional<Ints> axes_;
};

}  // namespace ingot
