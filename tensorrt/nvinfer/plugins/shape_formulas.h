// A plugin's rule for its outputs' shapes, recorded once. An engine keeps the record, since a
// plugin that has been deserialised need not be able to give the rule again.
#pragma once

#include <deque>

#include "ingot/plugin_abi.h"
#include "nvinfer/conversions.h"

namespace ingot::tensorrt {

struct ShapeFormulas {
  /// Numbers for a plugin's field.
  Sizes encode() const;
  static ShapeFormulas decode(const Sizes& numbers);

  /// With -1 for a size that needs one that is -1.
  std::vector<Sizes> evaluate(const std::vector<Sizes>& inputs) const;
  /// Tells Ingot of the outputs.
  void apply(IngotInference& inference) const;

  /// A `DimensionOperation` on two earlier terms, a number, or the size of an input's axis.
  struct Term {
    static constexpr int64_t number = -1;
    static constexpr int64_t input_size = -2;
    int64_t operation;
    int64_t first;
    int64_t second;
  };

  struct Output {
    DataType type;
    /// The term for each axis.
    Sizes terms;
  };

  std::vector<Term> terms;
  std::vector<Output> outputs;
};

/// What a plugin writes its rule with.
class FormulaRecorder final : public nv::IExprBuilder {
 public:
  explicit FormulaRecorder(const std::vector<Sizes>& input_shapes);

  const nv::IDimensionExpr* constant(nv::detail::Size value) noexcept override;
  const nv::IDimensionExpr* operation(nv::DimensionOperation op, const nv::IDimensionExpr& first,
                                      const nv::IDimensionExpr& second) noexcept override;
  void add_output(DataType type, const nv::DimsExprs& shape);

  std::vector<nv::DimsExprs> inputs;
  ShapeFormulas formulas;

 private:
  class Expression final : public nv::IDimensionExpr {
   public:
    bool isConstant() const noexcept override { return value.has_value(); }
    nv::detail::Size getConstantValue() const noexcept override;

    int64_t term = 0;
    std::optional<int64_t> value;
  };

  const nv::IDimensionExpr* add(const ShapeFormulas::Term& term, std::optional<int64_t> value);

  std::deque<Expression> expressions_;
};

}  // namespace ingot::tensorrt
