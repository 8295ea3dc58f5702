#include "ops/nn/attention.h"

#include <cmath>

namespace ingot {
namespace {

/// Whether each of the key heads serves several heads, other than by broadcasting.
bool is_grouped(const Dim& heads, const Dim& key_heads) {
  return heads.is_static() && key_heads.is_static() && key_heads.value() > 1 &&
         heads.value() > key_heads.value() && heads.value() % key_heads.value() == 0;
}

/// Repeats each head of K or V for the heads of Q that it serves.
Expr with_heads_of(Expr q, Expr x) {
  if (x->rank() < 3 || !is_grouped(q.size(-3), x.size(-3))) return x;
  Shape copies = x->shape;
  copies.insert(copies.end() - 2, q.size(-3).value() / x.size(-3).value());
  Shape repeated = x->shape;
  repeated[x->rank() - 3] = q.size(-3);
  return x.unsqueezed({x->rank() - 2}).expanded(copies).reshaped(repeated);
}

Expr integer(NodeBuilder& build, const Dim& number) {
  return {build, build.sizes({number}, DataType::int64, {})};
}

Expr positions(NodeBuilder& build, const Dim& count) {
  return integer(build, 0)
      .apply("Range", {integer(build, count), integer(build, 1)})
      .reshaped({count});
}

/// An offset or a length, along the first axis of the scores.
Expr per_sample(Expr numbers, int64_t rank) {
  return numbers->rank() == 0 ? numbers : numbers.unsqueezed(axes_between(1, rank));
}

/// Empty if every query sees every key.
Expr seen_keys(NodeBuilder& build, const AttentionSettings& settings, Expr scores, Expr offset,
               Expr lengths) {
  if (!lengths && !settings.has_window()) return {};
  const Expr keys = positions(build, scores.size(-1));
  Expr is_seen;
  const auto require = [&](Expr test) { is_seen = is_seen ? is_seen.apply("And", {test}) : test; };
  if (lengths) require(less(keys, per_sample(lengths, scores->rank())));
  if (!settings.has_window()) return is_seen;
  Expr queries = positions(build, scores.size(-2)).unsqueezed({1});
  if (offset) queries = queries + per_sample(offset, scores->rank());
  const Expr distances = keys - queries;
  if (settings.left_window != AttentionSettings::unbounded) {
    require(at_most(integer(build, -settings.left_window), distances));
  }
  if (settings.right_window != AttentionSettings::unbounded) {
    require(at_most(distances, integer(build, settings.right_window)));
  }
  return is_seen;
}

void check_per_sample(Inference& inference, size_t input, const Shape& batch, const char* name) {
  if (!inference.inputs.has(input)) return;
  const ValueInfo& numbers = inference.inputs[input];
  if (numbers.type != DataType::int64 || numbers.rank() > 1) {
    fail("the {} must be an int64 scalar or list, but is {} {}", name, numbers.type, numbers.shape);
  }
  inference.require_broadcast_to(numbers.shape, {batch.empty() ? Dim(1) : batch[0]});
}

}  // namespace

Attributes AttentionSettings::attributes() const {
  Attributes result{{"scale", scale}, {"zero_nan_rows", int64_t{zeroes_nan_rows ? 1 : 0}}};
  if (softcap != 0) result["softcap"] = softcap;
  if (left_window != unbounded) result["left_window"] = left_window;
  if (right_window != unbounded) result["right_window"] = right_window;
  return result;
}

Attention::Attention(AttributeReader& reader)
    : AttentionSettings{.scale = reader.take_float("scale", 1),
                        .zeroes_nan_rows = reader.take_flag("zero_nan_rows", false),
                        .softcap = reader.take_float("softcap", 0),
                        .left_window = reader.take_int("left_window", unbounded),
                        .right_window = reader.take_int("right_window", unbounded)} {
  if (left_window < unbounded || right_window < unbounded) fail("a window size is below -1");
  if (!std::isfinite(softcap)) fail("softcap is {}, but must be finite", softcap);
}

void Attention::infer(Inference& inference) const {
  const Shape& q = inference.inputs[0].shape;
  const Shape& k = inference.inputs[1].shape;
  const Shape& v = inference.inputs[2].shape;
  inference.require_floating(0);
  inference.require_same_type(0, 1);
  inference.require_same_type(0, 2);
  const size_t rank = q.size();
  if (rank < 2 || k.size() != rank || v.size() != rank) {
    fail("Q {}, K {} and V {} must be of one rank, at least 2", q, k, v);
  }
  const std::string message = "Q {}, transposed K {} and V {} do not fit together";
  inference.require_equal(q.back(), k[rank - 2], message, {q, k, v});
  inference.require_equal(k.back(), v[rank - 2], message, {q, k, v});
  Shape shape = axes_of(q, 0, rank - 2);
  for (const Shape& side : {k, v}) {
    Shape leading = axes_of(side, 0, rank - 2);
    if (rank > 2 && is_grouped(q[rank - 3], leading.back())) leading.back() = q[rank - 3];
    shape = inference.broadcast(shape, leading, {q, side});
  }
  check_per_sample(inference, query_offset_input, shape, "query offset");
  check_per_sample(inference, key_lengths_input, shape, "key length");
  shape.insert(shape.end(), {q[rank - 2], k.back()});
  for (const size_t input : {bias_input, second_bias_input}) {
    if (!inference.inputs.has(input)) continue;
    inference.require_floating(input);
    inference.require_broadcast_to(inference.inputs[input].shape, shape);
  }
  shape.back() = v.back();
  inference.add_output(inference.inputs[0].type, shape);
}

Attention::Stages Attention::stages(NodeBuilder& build, const AttentionSettings& settings,
                                    std::vector<Expr> inputs) {
  inputs.resize(key_lengths_input + 1);
  const Expr q = inputs[0];
  const Expr keys = with_heads_of(q, inputs[1].widened());
  Stages found;
  found.products = matmul(q.widened(), keys) * settings.scale;
  found.capped = found.products;
  if (settings.softcap != 0) {
    found.capped = (found.products / settings.softcap).apply("Tanh") * settings.softcap;
  }
  found.biased = found.capped;
  for (const Expr bias : {inputs[bias_input], inputs[second_bias_input]}) {
    if (bias) found.biased = found.biased + bias.cast(found.products->type);
  }
  if (const Expr is_seen = seen_keys(build, settings, found.biased, inputs[query_offset_input],
                                     inputs[key_lengths_input])) {
    found.biased = is_seen.choose(found.biased, found.biased.number(-INFINITY));
  }
  found.weights = found.biased.apply("Softmax");
  if (settings.zeroes_nan_rows) {
    found.weights = found.weights.apply("IsNaN").choose(found.weights.number(0), found.weights);
  }
  found.result = matmul(found.weights, with_heads_of(q, inputs[2].widened())).cast(q->type);
  return found;
}

Values Attention::decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const {
  return {stages(build, *this, inputs).result};
}

namespace {

const Registered<OperatorEntry> attention_operators{
    operator_entry<Attention>("ingot.Attention", 3, Attention::key_lengths_input + 1)};

}  // namespace
}  // namespace ingot
