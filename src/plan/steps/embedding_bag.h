// The arguments of an EmbeddingBag, which is a `NodeDesc` step.
#pragma once

#include "ops/tensor/embedding_bag.h"
#include "plan/backend.h"
#include "plan/steps/node.h"

namespace ingot {

inline formulas::Bags bags_of(const Step& step, const Binding& binding) {
  using enum EmbeddingBag::Input;
  const auto list = [&](size_t input) {
    return static_cast<const int64_t*>(binding.inputs[input]);
  };
  return {.indices = list(indices),
          .starts = list(starts),
          .ends = list(ends),
          .index_count = binding(step.inputs[indices].shape[0]),
          .count = binding(step.inputs[ends].shape[0]),
          .rows = binding(step.inputs[table].shape[0]),
          .columns = binding(step.inputs[table].shape[1])};
}

/// Null if there are none.
inline const void* bag_weights(const Binding& binding) {
  return binding.inputs.size() > EmbeddingBag::weights ? binding.inputs.back() : nullptr;
}

}  // namespace ingot
