// Reductions and cumulative sums.
#pragma once

#include "ops/operator.h"

namespace ingot {

enum class ReduceKind { sum, mean, max, min, product };

class Reduce final : public Operator {
 public:
  Reduce(AttributeReader& attributes, ReduceKind reduce_kind)
      : kind(reduce_kind),
        keeps_axes(attributes.take_flag("keepdims", true)),
        skips_without_axes_(attributes.take_flag("noop_with_empty_axes", false)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  /// One flag for each axis. Nothing if only the run can tell.
  std::optional<std::vector<bool>> reduced_axes(const InputInfos& inputs) const;

  ReduceKind kind;
  bool keeps_axes;

 private:
  bool skips_without_axes_;
};

class CumSum final : public Operator {
 public:
  explicit CumSum(AttributeReader& attributes)
      : is_exclusive(attributes.take_flag("exclusive", false)),
        is_reversed(attributes.take_flag("reverse", false)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  bool is_exclusive;
  bool is_reversed;
};

}  // namespace ingot
