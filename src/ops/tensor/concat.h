// Operators that build a larger tensor out of their inputs' elements.
#pragma once

#include "ops/operator.h"

namespace ingot {

class Concat final : public Operator {
 public:
  explicit Concat(AttributeReader& attributes) : axis_(attributes.take_required<int64_t>("axis")) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  size_t moved_inputs() const override { return any_number; }
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

 private:
  int64_t axis_;
};

class Pad final : public Operator {
 public:
  enum class Mode { constant, reflect, edge, wrap };
  /// For each axis. Negative amounts crop.
  struct Amounts {
    Shape before;
    Shape after;
  };
  static constexpr size_t fill_input = 2;

  explicit Pad(AttributeReader& attributes);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  /// Nothing if only the run can tell.
  static std::optional<Amounts> amounts(const InputInfos& inputs);

  Mode mode;
};

}  // namespace ingot
