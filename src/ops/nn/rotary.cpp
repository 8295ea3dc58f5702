#include "ops/nn/rotary.h"

namespace ingot {

Attributes RotarySettings::attributes() const {
  return {{"width", width}, {"interleaved", int64_t{is_interleaved ? 1 : 0}}};
}

RotaryEmbedding::RotaryEmbedding(AttributeReader& reader)
    : RotarySettings{.width = reader.take_int("width", 0),
                     .is_interleaved = reader.take_flag("interleaved", false)} {
  if (width < 0) fail("the rotated width is {}, but must not be negative", width);
}

void RotaryEmbedding::infer(Inference& inference) const {
  for (size_t i = 0; i < 3; ++i) {
    inference.require_floating(i);
    if (inference.inputs[i].rank() == 0) fail("input {} is a scalar", i);
  }
  const ValueInfo& x = inference.inputs[0];
  const Dim features = width_in(x.shape);
  const Dim pairs = floor_div(features, 2);
  inference.require_equal(pairs * 2, features, "the rotated width {} is odd", {{features}});
  inference.require_at_least(x.shape.back(), features,
                             "the heads {} are narrower than the rotated width", {x.shape});
  const Shape& cosines = inference.inputs[1].shape;
  const Shape& sines = inference.inputs[2].shape;
  if (cosines.back() != sines.back() || (sines.back() != features && sines.back() != pairs)) {
    fail("the cosines {} and the sines {} must both end in {} or in {}", cosines, sines, pairs,
         features);
  }
  Shape rotated = x.shape;
  rotated.back() = sines.back();
  inference.require_broadcast_to(cosines, rotated);
  inference.require_broadcast_to(sines, rotated);
  inference.add_output(x.type, x.shape);
}

// With an axis for the two sides of a pair, each feature's partner is a view with a negative
// stride. All arithmetic then has one shape, and fuses into one step that reads X in place.
Values RotaryEmbedding::decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const {
  const Expr x = inputs[0];
  const Dim features = width_in(x->shape);
  const Dim pairs = floor_div(features, 2);
  const auto by_side = [&](Expr rows) {
    const int64_t sides = rows.size(-1) == features ? 2 : 1;
    return rows.reshaped(joined(axes_of(rows->shape, 0, rows->rank() - 1),
                                is_interleaved ? Shape{pairs, sides} : Shape{sides, pairs}));
  };
  const bool is_partial = x.size(-1) != features;
  const Shape shape = joined(axes_of(x->shape, 0, x->rank() - 1), {features});
  const Expr sides = by_side(is_partial ? x.sliced(-1, 0, width).reshaped(shape) : x);
  const Expr own = sides.widened();
  const Expr partners = sides.sliced(is_interleaved ? -1 : -2, -1, -3, -1).widened();
  const Expr signs(build, build.constant(converted(integer_tensor({-1, 1}), own->type)
                                             .reshaped(is_interleaved ? Ints{2} : Ints{2, 1})));
  const Expr straight = own * by_side(inputs[1].cast(own->type));
  const Expr crossed = partners * by_side(inputs[2].cast(own->type)) * signs;
  const Expr y = (straight + crossed).cast(x->type).reshaped(shape);
  if (!is_partial) return {y};
  return {y.joined(-1, {x.sliced(-1, width, x.size(-1))}).reshaped(x->shape)};
}

namespace {

const Registered<OperatorEntry> rotary_operators{
    operator_entry<RotaryEmbedding>("ingot.RotaryEmbedding", 3, 3)};

}  // namespace
}  // namespace ingot
