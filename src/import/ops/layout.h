// Moves the channels of operators that keep them last. Both moves are views, and cost nothing.
#pragma once

#include "import/ops/translate.h"

namespace ingot::onnx {

inline Expr channels_first(Expr x) {
  const int64_t last = std::ssize(spatial_sizes(x)) + 1;
  return x.transposed(joined(Ints{0, last}, axes_between(1, last)));
}

inline Expr channels_last(Expr x) {
  return x.transposed(joined(joined(Ints{0}, axes_between(2, x->rank())), {1}));
}

}  // namespace ingot::onnx
