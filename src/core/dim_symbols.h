// The symbols inside a size's formula.
#pragma once

#include <set>

#include "core/dim.h"

namespace ingot {

/// The numbers of the symbols that the formula uses.
std::set<int> symbols_in(const Dim& size);
/// As `substituted`, but minima, maxima, quotients and broadcasts are worked out afresh, so that
/// `min(a, b)` becomes `a` where `b` does.
Dim simplified_with(const Dim& size, const Shape& symbols);

}  // namespace ingot
