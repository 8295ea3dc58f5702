// The step for reductions and scans in 64 bits: of integers, truth values and FP64, and CumProd.
#pragma once

#include "ops/math/scalar.h"
#include "plan/schedule/step.h"

namespace ingot {

/// Dense [rows, length] to dense [rows], or for a scan to [rows, length]. Elements are combined as
/// FP64 or as 64-bit integers.
struct RowFoldDesc {
  /// `add`, `mul`, `max` or `min`.
  ScalarOp op;
  bool is_mean = false;
  bool is_scan = false;
  bool is_exclusive = false;
  bool is_reversed = false;

  std::string name() const { return is_scan ? "scan" : "reduce"; }
  std::string parameters(const Step& /*step*/) const { return name_of(op); }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 2); }

  /// The result for an empty row of this type, as one FP64, int64 or uint64: the type of the
  /// totals.
  Tensor identity(DataType type) const;
};

}  // namespace ingot
