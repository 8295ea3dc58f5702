// The operators that read by index.
#pragma once

#include "ops/tensor/view.h"

namespace ingot {

/// A view where the index is one constant.
class Gather final : public ViewOperator {
 public:
  explicit Gather(AttributeReader& attributes) : axis_(attributes.take_int("axis", 0)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  std::vector<Strided> views(const InputInfos& inputs, const Strided& source,
                             const std::vector<Shape>& shapes) const override;
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

 private:
  int64_t axis_;
};

class GatherElements final : public Operator {
 public:
  explicit GatherElements(AttributeReader& attributes) : axis_(attributes.take_int("axis", 0)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t moved_inputs() const override { return 1; }
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

 private:
  int64_t axis_;
};

class GatherNd final : public Operator {
 public:
  explicit GatherNd(AttributeReader& attributes)
      : batch_axes(attributes.take_int("batch_dims", 0)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t moved_inputs() const override { return 1; }

  int64_t batch_axes;
};

/// Counts a negative index from the end. Throws if it is out of range.
int64_t checked_index(int64_t index, int64_t size);

}  // namespace ingot
