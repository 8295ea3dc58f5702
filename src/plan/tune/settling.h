// Timing on a machine that has other work. Noise only ever adds time, so the least of several
// timings is kept, and they are repeated until that stops falling.
#pragma once

#include <functional>
#include <vector>

namespace ingot {

using Times = std::vector<double>;

/// Lowers `best` to `fresh` where that is less. Returns whether any fell by more than chance would
/// explain on a quiet machine.
bool lower_to(Times& best, const Times& fresh);

/// Lowers `best` by further rounds, each of which times everything once. Returns false if the times
/// were still falling when it gave up.
bool settle(Times& best, const std::function<Times()>& round);

}  // namespace ingot
