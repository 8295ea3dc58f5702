// The step for a Concat of many parts with dynamic lengths. Other Concats are copies, or nothing.
//
// A copy's offset is a formula with a term for each part before it, so copies would take quadratic
// time to plan. This step adds the lengths up as numbers, when it is bound.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// All operands are dense, in the plain order, and of one type.
struct ConcatDesc {
  size_t axis;

  std::string name() const { return "concat"; }
};

/// The step at given sizes, in elements. A row is all that lies from the joined axis on.
struct ConcatRows {
  struct Part {
    size_t input;
    /// Where it starts in a row of the result.
    int64_t start;
    int64_t length;
  };

  /// For a result that is not empty.
  ConcatRows(const Step& step, const SymbolValues& symbols);

  int64_t count = 1;
  int64_t length = 0;
  /// Those that are not empty.
  std::vector<Part> parts;
};

}  // namespace ingot
