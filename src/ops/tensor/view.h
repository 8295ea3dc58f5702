// Operators whose outputs can be read straight from their first input.
#pragma once

#include "ops/operator.h"
#include "ops/strided.h"

namespace ingot {

class ViewOperator : public Operator {
 public:
  /// Where outputs of the given `shapes` lie, if the first input lies at `source`. Empty if they
  /// cannot be views of it.
  virtual std::vector<Strided> views(const InputInfos& inputs, const Strided& source,
                                     const std::vector<Shape>& shapes) const = 0;

  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t moved_inputs() const override { return 1; }
};

/// Reshape, Flatten, Squeeze, Unsqueeze and Identity: the elements keep their order.
class Reshaping : public ViewOperator {
 public:
  std::vector<Strided> views(const InputInfos& inputs, const Strided& source,
                             const std::vector<Shape>& shapes) const override;
};

class Transpose final : public ViewOperator {
 public:
  explicit Transpose(AttributeReader& attributes) : perm_(attributes.take<Ints>("perm")) {}

  void infer(Inference& inference) const override;
  std::vector<Strided> views(const InputInfos& inputs, const Strided& source,
                             const std::vector<Shape>& shapes) const override;
  Ints permutation(int64_t rank) const;

 private:
  std::optional<Ints> perm_;
};

}  // namespace ingot
