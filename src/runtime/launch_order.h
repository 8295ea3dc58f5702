// Which steps are launched at given sizes, in what order, and what each has to wait for.
#pragma once

#include "runtime/executable.h"

namespace ingot {

struct OrderedStep {
  int number;
  const Kernel* kernel;
  /// Concurrent groups are numbered from 0, in order.
  int group;
  /// The norm that it computes in passing, whose own step is left out.
  const InputNorm* norm = nullptr;
  /// See `Binding`.
  bool follows_in_group = false;
  bool has_first_input_early = false;
};

/// `steps` are those that have anything to do, in the schedule's order. With `sizes_may_change`,
/// the result holds at other sizes too, as long as the kernels stay the same.
std::vector<OrderedStep> order_launches(const Executable& executable, const SymbolValues& symbols,
                                        std::span<const int> steps, bool sizes_may_change);

}  // namespace ingot
