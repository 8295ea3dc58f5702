// The interpolation tap that resizing and sampling share.
#pragma once

namespace ingot::formulas {

/// One term of a weighted sum of pixels.
template <class Real>
struct Tap {
  int index;
  Real weight;
};

}  // namespace ingot::formulas
