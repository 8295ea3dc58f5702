// Operators that make a tensor out of sizes and positions.
#pragma once

#include "ops/operator.h"

namespace ingot {

class RangeOperator final : public Operator {
 public:
  // Each element is computed afresh in double precision, which meets any stash_type.
  explicit RangeOperator(AttributeReader& attributes) { attributes.take<int64_t>("stash_type"); }

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
};

class NonZero final : public Operator {
 public:
  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
};

/// Shape and Size. They read no elements, and their content is always known as symbols.
class Measure final : public Operator {
 public:
  Measure(AttributeReader& attributes, bool counts_elements);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

 private:
  Shape measure(const Shape& shape) const;

  bool counts_elements_;
  int64_t start_ = 0;
  std::optional<int64_t> end_;
};

/// ingot.Sizes: what remains of shape arithmetic once it is folded into formulas. Their
/// symbols are those of the graph's inputs, followed by each axis of the node's own inputs.
class Sizes final : public Operator {
 public:
  explicit Sizes(AttributeReader& attributes);

  /// Reads the formulas, given the symbols that they may use. Comes before `infer`.
  void resolve(const Shape& symbols);
  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

 private:
  Ints code_;
  Ints shape_;
  DataType type_;
  Shape content_;
};

}  // namespace ingot
