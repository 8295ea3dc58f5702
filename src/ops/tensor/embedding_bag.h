// ingot.EmbeddingBag: sums, means or maxima over bags of a table's rows.
#pragma once

#include "ops/formulas/bags.h"
#include "ops/operator.h"

namespace ingot {

/// Bag `i` has the rows `indices[starts[i]:ends[i]]`, each times its weight if there are weights.
/// There are as many bags as ends. An empty one gives what the reduction of nothing does.
class EmbeddingBag final : public Operator {
 public:
  enum Input : size_t { table, indices, starts, ends, weights };

  explicit EmbeddingBag(AttributeReader& attributes)
      : mode(static_cast<formulas::BagMode>(
            attributes.take_choice("mode", {"sum", "mean", "max"}))) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  formulas::BagMode mode;
};

}  // namespace ingot
