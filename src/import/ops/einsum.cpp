// Einsum, as transposes around matrix products.
#include <algorithm>
#include <map>

#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

/// One for each axis: a letter's code, or a negative number for an axis of the ellipsis.
using Labels = Ints;

bool has(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int64_t place_of(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

Labels chained(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

constexpr std::string_view ellipsis = "...";

Labels parse_term(std::string_view expr, int64_t ellipsis_axes) {
  Labels labels;
  const size_t dots = expr.find(ellipsis);
  for (size_t i = 0; i < expr.size(); ++i) {
    const char letter = expr[i];
    if (i == dots) {
      labels = chained({labels, axes_between(-ellipsis_axes, 0)});
      i += ellipsis.size() - 1;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail("the equation's term {} is not letters around one ellipsis", in_quotes(expr));
    }
  }
  return labels;
}

struct Factor {
  Expr expr;
  Labels labels;

  Shape sizes(const Labels& wanted) const {
    Shape shape;
    for (const int64_t label : wanted) shape.push_back(expr.size(place_of(labels, label)));
    return shape;
  }

  Factor in_order(const Labels& order) const {
    Ints permutation;
    for (const int64_t label : order) permutation.push_back(place_of(labels, label));
    return {expr.transposed(permutation), order};
  }

  /// Sums over the axes whose labels are not among `needed`.
  Factor keeping(const Labels& needed) const {
    Labels kept;
    Ints summed;
    for (const int64_t label : labels) {
      if (has(needed, label)) {
        kept.push_back(label);
      } else {
        summed.push_back(place_of(labels, label));
      }
    }
    if (summed.empty()) return *this;
    return {expr.reduced("ReduceSum", summed).reshaped(sizes(kept)), kept};
  }
};

/// A label that a term repeats walks the diagonal of its axes.
Factor along_diagonals(SourceNode& node, Factor factor) {
  for (int64_t second = 1; second < std::ssize(factor.labels); ++second) {
    const int64_t label = factor.labels[second];
    const int64_t first = place_of(factor.labels, label);
    if (first == second) continue;
    const Dim size = factor.expr.size(first);
    node.require_equal(size, factor.expr.size(second), "the axes of a diagonal of {} differ",
                       {factor.expr->shape});
    Ints permutation;
    Labels labels;
    Shape shape;
    for (int64_t axis = 0; axis < std::ssize(factor.labels); ++axis) {
      if (axis == first || axis == second) continue;
      permutation.push_back(axis);
      labels.push_back(factor.labels[axis]);
      shape.push_back(factor.expr.size(axis));
    }
    shape.push_back(size * size);
    const Expr flat =
        factor.expr.transposed(chained({permutation, {first, second}})).reshaped(shape);
    const Expr places = node.positions(size) * node.integer(size + 1);
    return along_diagonals(node, {flat.gathered(places, -1), chained({labels, {label}})});
  }
  return factor;
}

/// `needed` are the labels of later factors and of the result.
Factor contracted(Factor a, Factor b, const Labels& needed) {
  a = a.keeping(chained({b.labels, needed}));
  b = b.keeping(chained({a.labels, needed}));
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const int64_t label : a.labels) {
    Labels& shared = has(needed, label) ? batch : inner;
    (has(b.labels, label) ? shared : rows).push_back(label);
  }
  for (const int64_t label : b.labels) {
    if (!has(a.labels, label)) columns.push_back(label);
  }
  Shape depths;
  for (const int64_t label : inner) {
    depths.push_back(broadcast_of(a.sizes({label})[0], b.sizes({label})[0]));
  }
  const Shape row_sizes = a.sizes(rows);
  const Shape column_sizes = b.sizes(columns);
  const auto as_matrices = [&](const Factor& factor, const Labels& outer) {
    Shape whole = factor.sizes(chained({batch, outer}));
    whole.insert(whole.end(), depths.begin(), depths.end());
    Shape stack = factor.sizes(batch);
    stack.insert(stack.end(), {product(factor.sizes(outer)), product(depths)});
    return factor.in_order(chained({batch, outer, inner})).expr.expanded(whole).reshaped(stack);
  };
  const Expr left = as_matrices(a, rows);
  const Expr right = as_matrices(b, columns).with_last_axes_swapped();
  const Expr stack = inner.empty() ? left * right : matmul(left, right);
  Shape shape = axes_of(stack->shape, 0, batch.size());
  shape.insert(shape.end(), row_sizes.begin(), row_sizes.end());
  shape.insert(shape.end(), column_sizes.begin(), column_sizes.end());
  return {stack.reshaped(shape), chained({batch, rows, columns})};
}

std::vector<Factor> parse_factors(SourceNode& node, std::string_view terms) {
  const auto term_count = static_cast<size_t>(std::ranges::count(terms, ',') + 1);
  if (term_count != node.inputs.size()) {
    fail("the equation has {} terms, but there are {} inputs", term_count, node.inputs.size());
  }
  std::vector<Factor> factors;
  for (size_t i = 0; i < term_count; ++i) {
    const std::string_view expr = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(terms.size(), expr.size() + 1));
    const Expr x = node.input(i);
    const Labels labels = parse_term(expr, x->rank() - std::ssize(parse_term(expr, 0)));
    if (std::ssize(labels) != x->rank()) {
      fail("the term {} does not fit input {}, which is {}", in_quotes(expr), i, x->shape);
    }
    factors.push_back({x.widened(), labels});
  }
  return factors;
}

Labels result_labels(const std::vector<Factor>& factors, std::optional<std::string_view> expr) {
  std::map<int64_t, int> uses;
  for (const Factor& factor : factors) {
    for (const int64_t label : factor.labels) ++uses[label];
  }
  Labels labels;
  if (!expr) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels = parse_term(*expr, uses.empty() ? 0 : -uses.begin()->first);
  for (const int64_t label : labels) {
    if (uses.erase(label) == 1) continue;
    fail("the result {} has a letter twice, or one that no input has", in_quotes(*expr));
  }
  return labels;
}

Values einsum(SourceNode& node) {
  auto given = node.attributes.take<std::string>("equation");
  if (!given) fail("attribute \"equation\" is missing");
  std::erase(*given, ' ');
  const std::string_view equation = *given;
  const size_t arrow = equation.find("->");
  std::vector<Factor> factors = parse_factors(node, equation.substr(0, arrow));
  const Labels wanted = result_labels(factors, arrow == std::string::npos
                                                   ? std::nullopt
                                                   : std::optional(equation.substr(arrow + 2)));
  Factor result = along_diagonals(node, factors[0]);
  for (size_t i = 1; i < factors.size(); ++i) {
    Labels needed = wanted;
    for (size_t later = i + 1; later < factors.size(); ++later) {
      needed = chained({needed, factors[later].labels});
    }
    result = contracted(result, along_diagonals(node, factors[i]), needed);
  }
  return {result.keeping(wanted).in_order(wanted).expr.cast(node.input(0)->type)};
}

const Registered<Translation> einsum_translations{{"Einsum", any_number, einsum}};

}  // namespace
}  // namespace ingot::onnx
