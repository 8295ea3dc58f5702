// How wide the accesses to a tensor may be, at all sizes or at some.
#pragma once

#include <functional>

#include "plan/schedule/step.h"

namespace ingot::cuda {

/// Says whether a size is a multiple of a number, either at all sizes or at some.
using Divides = std::function<bool(const Dim& size, int64_t factor)>;
bool always_divides(const Dim& size, int64_t factor);
Divides divides_at(const SymbolValues& symbols);
/// At round sizes, which are worth a faster path in a kernel.
Divides may_divide(const Step& step);

/// How many elements along `axis`, at most `most`, can move at once from the start of each line.
int64_t aligned_run(const Strided& layout, size_t axis, int64_t most, const Divides& divides);

}  // namespace ingot::cuda
