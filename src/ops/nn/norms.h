// RMSNorm, GroupNorm and InstanceNorm, and the arithmetic that all norms are spelt with.
#pragma once

#include "ops/composite.h"

namespace ingot {

/// What a layer norm computes before its scale and bias, in at least FP32. An RMS norm is one that
/// is not centred.
struct Standardized {
  Standardized(Expr x, const Ints& axes, float epsilon, bool is_centred = true);

  Expr mean;
  Expr inverse_deviation;
  Expr result;
};

/// Whether the value is a constant, all of whose elements are `content`.
bool is_filled_with(const ValueInfo& value, double content);

/// Inputs: X, and a scale that broadcasts to it.
class RmsNormalization final : public CompositeOperator {
 public:
  explicit RmsNormalization(AttributeReader& attributes)
      : epsilon(attributes.take_float("epsilon", 1e-5F)), axis_(attributes.take_int("axis", -1)) {}

  void infer(Inference& inference) const override;
  Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const override;
  /// The first of the normalised axes.
  size_t axis(int64_t rank) const { return checked_axis(axis_, rank); }

  float epsilon;

 private:
  int64_t axis_;
};

/// GroupNormalization, and InstanceNormalization, which has a group for each channel. Inputs: X as
/// [batch, channels, ...], and a scale and a bias for each channel.
class GroupNormalization final : public CompositeOperator {
 public:
  GroupNormalization(AttributeReader& attributes, bool is_instance_norm);

  void infer(Inference& inference) const override;
  Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const override;
  /// X's shape with the channels split in two: [batch, groups, channels of a group, ...].
  Shape grouped(Shape shape) const;

  float epsilon;

 private:
  std::optional<int64_t> groups_;
};

}  // namespace ingot
