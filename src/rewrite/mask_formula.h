// An attention bias as a function of the distance d = key index - query index.
//
// Reading a bias turns each comparison of positions, and each triangular or banded constant, into a
// choice on `d >= threshold`. Deciding all those choices leaves a formula without any tensor of
// queries by keys that was made from positions.
#pragma once

#include <functional>

#include "ops/expr.h"
#include "rewrite/positions.h"

namespace ingot {

struct MaskFormula {
  enum class Kind {
    number,
    /// `value`, of which nothing but a range is known, seen through `views`.
    tensor,
    /// The element-wise operator that makes `value`, applied to the operands.
    apply,
    /// The second operand where d >= threshold, and else the first.
    choice,
    /// One operand or the other, by something other than d.
    either,
  };

  /// The formula where `is_reached` says, for each threshold, whether d is at least that.
  MaskFormula decided(const std::function<bool(const Dim&)>& is_reached) const;
  bool contains(Kind wanted) const;
  /// Adds those that `list` lacks.
  void collect_thresholds(Shape& list) const;
  /// As `high`, but a term without any known bound counts as 0, just as the scores do.
  double usual_high() const;
  /// Adds nodes that compute a formula without `choice` or `either`.
  Expr build(NodeBuilder& builder) const;

  bool operator==(const MaskFormula&) const = default;

  Kind kind = Kind::number;
  DataType type = DataType::undefined;
  /// Bounds of every element.
  double low = 0;
  double high = 0;
  Value* value = nullptr;
  /// Their results, the outermost first.
  std::vector<const Value*> views;
  Dim threshold;
  std::vector<MaskFormula> operands;
};

/// Constructors, which fold what the operands' bounds decide.
MaskFormula number_formula(DataType type, double number);
MaskFormula applied_formula(Value* result, std::vector<MaskFormula> operands);
MaskFormula choice_formula(const Dim& threshold, MaskFormula below, MaskFormula from);
MaskFormula either_formula(MaskFormula a, MaskFormula b);

/// Reads a bias that broadcasts to `scores`, and adds what the reading relies on to `equal_sizes`.
MaskFormula read_mask(Value* bias, const Shape& scores, EqualSizes& equal_sizes);

}  // namespace ingot
