// Reductions, pools and losses that are spelt with plain sums, means and maxima.
#include <cmath>

#include "import/ops/translate.h"
#include "ops/nn/window.h"

namespace ingot::onnx {
namespace {

/// Reduces any value over the axes that the node names.
class Reducer {
 public:
  explicit Reducer(SourceNode& node) {
    if (node.opset < 18) node.list_to_input("axes", 1);
    axes_ = node.optional_input(1);
    attributes_ = node.attributes.take_rest();
  }

  Expr operator()(const char* op_type, Expr x) const {
    return x.apply(op_type, {axes_}, attributes_);
  }
  Expr keeping_axes(const char* op_type, Expr x) const {
    Attributes attributes = attributes_;
    attributes["keepdims"] = int64_t{1};
    return x.apply(op_type, {axes_}, attributes);
  }

 private:
  Expr axes_;
  Attributes attributes_;
};

Expr as_real(Expr x) { return is_floating(x->type) ? x.widened() : x.cast(DataType::float64); }

/// `x`, with `fallback` in place of each infinity.
Expr finite_or(Expr x, double fallback) { return x.apply("IsInf").choose(x.number(fallback), x); }

Expr sum_of_magnitudes(const Reducer& reduce, Expr x) {
  return reduce("ReduceSum", x.widened().apply("Abs"));
}

Expr sum_of_squares(const Reducer& reduce, Expr x) {
  x = x.widened();
  return reduce("ReduceSum", x * x);
}

Expr euclidean_norm(const Reducer& reduce, Expr x) {
  return sum_of_squares(reduce, as_real(x)).apply("Sqrt");
}

Expr log_sum(const Reducer& reduce, Expr x) { return reduce("ReduceSum", as_real(x)).apply("Log"); }

Expr log_sum_exp(const Reducer& reduce, Expr x) {
  x = as_real(x);
  // Subtracted so that Exp cannot overflow.
  const Expr peak = finite_or(reduce.keeping_axes("ReduceMax", x), 0);
  const Expr logarithm = reduce.keeping_axes("ReduceSum", (x - peak).apply("Exp")).apply("Log");
  return reduce("ReduceSum", logarithm + peak);
}

auto reduction(Expr (*formula)(const Reducer&, Expr)) {
  return [=](SourceNode& node) -> Values {
    const Expr x = node.input(0);
    return {formula(Reducer(node), x).cast(x->type)};
  };
}

double take_order(SourceNode& node) {
  const int64_t order = node.attributes.take_int("p", 2);
  if (order < 1) fail("p is {}, but must be positive", order);
  return static_cast<double>(order);
}

Expr power(Expr x, double exponent) {
  if (exponent == 1) return x;
  return exponent == 0.5 ? x.apply("Sqrt") : x.apply("Pow", {x.number(exponent)});
}

/// A norm as a product, so that neither factor overflows or vanishes where the powers would.
struct Norm {
  Norm(Expr x, const Ints& axes, double order) {
    const Expr magnitudes = x.apply("Abs");
    const Expr peak = finite_or(magnitudes.reduced("ReduceMax", axes), 1);
    unit = equal(peak, x.number(0)).choose(x.number(1), peak);
    multiple = power(power(magnitudes / unit, order).reduced("ReduceSum", axes), 1 / order);
  }

  Expr unit;
  Expr multiple;
};

Values global_lp_pool(SourceNode& node) {
  const Expr x = node.input(0).floating("the input");
  if (x->rank() < 2) fail("the input {} needs batch and channel axes", x->shape);
  const Norm norm(x.widened(), axes_between(2, x->rank()), take_order(node));
  return {(norm.multiple * norm.unit).cast(x->type)};
}

Values lp_normalization(SourceNode& node) {
  const Expr x = node.input(0).floating("the input").widened();
  const Norm norm(x, {node.attributes.take_int("axis", -1)}, take_order(node));
  const Expr normal = x / norm.unit / norm.multiple;
  return {equal(norm.multiple, x.number(0)).choose(x.number(0), normal).cast(node.input(0)->type)};
}

Values lp_pool(SourceNode& node) {
  const Expr x = node.input(0).floating("the input");
  const double order = take_order(node);
  Window window(node.attributes);
  window.rounds_up = node.attributes.take_flag("ceil_mode", false);
  // With zeros under every window, each mean is the sum over a whole window's size.
  Expr powers = power(x.widened().apply("Abs"), order);
  Ints kernel;
  Ints strides;
  Ints dilations;
  for (const WindowAxis& axis : window.axes(x->shape, {})) {
    const Dim padded = axis.input + axis.pad_before + axis.pad_after;
    if (!axis.output.is_static() && axis.stride > 1) {
      node.require_at_least(padded + axis.stride - 1, axis.reach(),
                            "the input {} is too small for its window", {x->shape});
    }
    const Dim covered = (axis.output - 1) * axis.stride + axis.reach();
    const Dim after = max_of(covered - axis.pad_before - axis.input, 0);
    powers = powers.padded(std::ssize(kernel) + 2, axis.pad_before, after);
    kernel.push_back(axis.kernel);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  const Expr means =
      powers.apply("AveragePool", {},
                   {{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}});
  return {power(means * static_cast<double>(product(kernel)), 1 / order).cast(x->type)};
}

Expr negative_log_likelihood(SourceNode& node, Expr log_probabilities) {
  if (log_probabilities->rank() < 2) {
    fail("the input {} needs batch and class axes", log_probabilities->shape);
  }
  Shape samples = log_probabilities->shape;
  samples.erase(samples.begin() + 1);
  Expr labels = node.input(1).with_shape(samples, "the target").cast(DataType::int64);
  Expr is_ignored;
  if (const auto ignored = node.attributes.take<int64_t>("ignore_index")) {
    is_ignored = equal(labels, node.integer(*ignored));
    labels = is_ignored.choose(labels.number(0), labels);
  }
  const auto where_counted = [&](Expr x) {
    return is_ignored ? is_ignored.choose(x.number(0), x) : x;
  };
  const Expr picked =
      log_probabilities.apply("GatherElements", {labels.unsqueezed({1})}, {{"axis", int64_t{1}}});
  Expr weights = picked.number(1).expanded(samples);
  if (const Expr given = node.optional_input(2)) {
    weights = given.with_shape({log_probabilities.size(1)}, "weight").widened().gathered(labels);
  }
  const Expr losses = where_counted(picked.reshaped(samples).apply("Neg") * weights);
  const auto total = [](Expr x) { return x.apply("ReduceSum", {}, {{"keepdims", int64_t{0}}}); };
  switch (node.attributes.take_choice("reduction", {"mean", "sum", "none"})) {
    case 0: return total(losses) / total(where_counted(weights));
    case 1: return total(losses);
    default: return losses;
  }
}

Values negative_log_likelihood_loss(SourceNode& node) {
  const Expr x = node.input(0).floating("the input");
  return {negative_log_likelihood(node, x.widened()).cast(x->type)};
}

Values softmax_cross_entropy_loss(SourceNode& node) {
  const Expr x = node.input(0);
  const Expr log_probabilities = x.widened().apply("LogSoftmax", {}, {{"axis", int64_t{1}}});
  return {negative_log_likelihood(node, log_probabilities).cast(x->type),
          log_probabilities.cast(x->type)};
}

auto over_spatial_axes(const char* op_type) {
  return [=](SourceNode& node) -> Values {
    const Expr x = node.input(0);
    if (x->rank() < 2) fail("the input {} needs batch and channel axes", x->shape);
    return {x.reduced(op_type, axes_between(2, x->rank()))};
  };
}

const Registered<Translation> reduction_translations{
    {"GlobalAveragePool", 1, over_spatial_axes("ReduceMean")},
    {"GlobalMaxPool", 1, over_spatial_axes("ReduceMax")},
    {"GlobalLpPool", 1, global_lp_pool},
    {"LpNormalization", 1, lp_normalization},
    {"LpPool", 1, lp_pool},
    {"NegativeLogLikelihoodLoss", 3, negative_log_likelihood_loss},
    {"ReduceL1", 2, reduction(sum_of_magnitudes)},
    {"ReduceL2", 2, reduction(euclidean_norm)},
    {"ReduceLogSum", 2, reduction(log_sum)},
    {"ReduceLogSumExp", 2, reduction(log_sum_exp)},
    {"ReduceSumSquare", 2, reduction(sum_of_squares)},
    {"SoftmaxCrossEntropyLoss", 3, softmax_cross_entropy_loss},
};

}  // namespace
}  // namespace ingot::onnx
