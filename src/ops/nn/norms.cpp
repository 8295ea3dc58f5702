#include "ops/nn/norms.h"

namespace ingot {

Standardized::Standardized(Expr x, const Ints& axes, float epsilon, bool is_centred) {
  x = x.floating("the input").widened();
  if (is_centred) {
    mean = x.reduced("ReduceMean", axes);
    x = x - mean;
  }
  const Expr mean_square = (x * x).reduced("ReduceMean", axes);
  inverse_deviation = (mean_square + epsilon).apply("Sqrt").apply("Reciprocal");
  result = x * inverse_deviation;
}

bool is_filled_with(const ValueInfo& value, double content) {
  if (!value.constant) return false;
  for (int64_t i = 0; i < value.constant->element_count(); ++i) {
    if (real_at(*value.constant, i) != content) return false;
  }
  return true;
}

void RmsNormalization::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  inference.require_floating(0);
  inference.require_same_type(0, 1);
  inference.require_broadcast_to(inference.inputs[1].shape, x.shape);
  axis(x.rank());
  inference.add_output(x.type, x.shape);
}

Values RmsNormalization::decompose(NodeBuilder& /*build*/, const std::vector<Expr>& inputs) const {
  const Expr x = inputs[0];
  const Ints axes = axes_between(static_cast<int64_t>(axis(x->rank())), x->rank());
  const Expr scaled = Standardized(x, axes, epsilon, false).result * inputs[1].widened();
  return {scaled.reshaped(x->shape).cast(x->type)};
}

GroupNormalization::GroupNormalization(AttributeReader& attributes, bool is_instance_norm)
    : epsilon(attributes.take_float("epsilon", 1e-5F)) {
  if (is_instance_norm) return;
  groups_ = attributes.take_required<int64_t>("num_groups");
  if (*groups_ < 1) fail("the channels cannot be divided by {}", *groups_);
}

Shape GroupNormalization::grouped(Shape shape) const {
  const Dim width = groups_ ? floor_div(shape[1], *groups_) : Dim(1);
  if (groups_) shape[1] = *groups_;
  shape.insert(shape.begin() + 2, width);
  return shape;
}

void GroupNormalization::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  inference.require_floating(0);
  if (x.rank() < 2) fail("the input {} needs batch and channel axes", x.shape);
  const Dim& channels = x.shape[1];
  const Shape split = grouped(x.shape);
  inference.require_equal(split[1] * split[2], channels,
                          text("the channels {{}} cannot be divided by {}", split[1]),
                          {{channels}});
  inference.require_shape(1, {channels}, "the scale");
  inference.require_shape(2, {channels}, "the bias");
  inference.require_same_type(0, 1);
  inference.require_same_type(0, 2);
  inference.add_output(x.type, x.shape);
}

Values GroupNormalization::decompose(NodeBuilder& /*build*/,
                                     const std::vector<Expr>& inputs) const {
  const Expr x = inputs[0];
  const Standardized normal(x.reshaped(grouped(x->shape)), axes_between(2, x->rank() + 1), epsilon);
  Shape per_channel(x->rank() - 1, 1);
  per_channel[0] = x.size(1);
  const Expr scaled = normal.result.reshaped(x->shape) * inputs[1].widened().reshaped(per_channel);
  return {(scaled + inputs[2].widened().reshaped(per_channel)).cast(x->type)};
}

namespace {

const Registered<OperatorEntry> norm_operators{
    operator_entry<GroupNormalization>("GroupNormalization", 3, 3, false),
    operator_entry<GroupNormalization>("InstanceNormalization", 3, 3, true),
    operator_entry<RmsNormalization>("RMSNormalization", 2, 2),
};

}  // namespace
}  // namespace ingot
