// Spares an attention the copies that exporters put in front of its operands.
#include <algorithm>
#include <numeric>

#include "ops/tensor/view.h"
#include "rewrite/attention.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

/// A value in which each run of `count` entries along `axis` is copies of one.
struct Repetition {
  static std::optional<Repetition> along(Value* value, size_t axis) {
    Repetition found;
    // Reshapes and transposes, back to an Expand.
    while (Value* input = viewed_input(value)) {
      const Node& node = *value->producer;
      if (!value->shape[axis].is_static()) return std::nullopt;
      found.path.emplace_back(value, axis);
      found.count = std::gcd(found.count, value->shape[axis].value());
      if (node.op_type == "Expand") {
        const size_t added = value->rank() - input->rank();
        const bool repeats = axis < added || input->shape[axis - added] == 1;
        return repeats ? std::optional(found) : std::nullopt;
      }
      if (const auto* transpose = node.as<Transpose>()) {
        axis = transpose->permutation(value->rank())[axis];
      } else if (const auto inner = axis_before_reshape(input->shape, value->shape, axis);
                 inner && node.as<Reshaping>()) {
        axis = *inner;
      } else {
        break;
      }
      value = input;
    }
    return std::nullopt;
  }

  bool can_express(const RewriteSite& site) const {
    return std::ranges::all_of(
        path, [&](const auto& step) { return site.can_express(step.first->shape); });
  }

  /// The value with one of every `copies` entries, which must divide `count`.
  Expr thinned(NodeBuilder& build, int64_t copies) const {
    Expr x(build, viewed_input(path.back().first));
    for (size_t i = path.size(); i-- > 0;) {
      const auto& [value, axis] = path[i];
      Shape shape = value->shape;
      shape[axis] = floor_div(shape[axis], copies);
      if (const auto* transpose = value->producer->as<Transpose>()) {
        x = x.transposed(transpose->permutation(value->rank()));
      } else {
        x = i + 1 == path.size() ? x.expanded(shape) : x.reshaped(shape);
      }
    }
    return x;
  }

  /// Each value on the way and its repeated axis, the outermost first.
  std::vector<std::pair<Value*, size_t>> path;
  int64_t count = 0;
};

/// Grouped-query attention is exported with K and V repeated for each head of Q.
bool share_key_heads(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<Attention>() || node.output()->rank() < 3) return false;
  const size_t axis = node.output()->rank() - 3;
  const auto keys = Repetition::along(node.inputs[1], axis);
  const auto values = Repetition::along(node.inputs[2], axis);
  if (!keys && !values) return false;
  const int64_t copies = keys && values ? std::gcd(keys->count, values->count) : 1;
  if (copies < 2) return site.decline("the heads of K and V are not repeated alike");
  if (!keys->can_express(site) || !values->can_express(site) ||
      node.inputs[0]->shape[axis] != node.output()->shape[axis]) {
    return false;
  }
  Values inputs = node.inputs;
  inputs[1] = keys->thinned(site.build, copies);
  inputs[2] = values->thinned(site.build, copies);
  return site.replace_with(site.build.add(node.op_type, inputs, node.attributes));
}

void collect_terms(Value* sum, int depth, Values& terms) {
  if (depth == 0 || !applies(sum->producer, ScalarOp::add)) return terms.push_back(sum);
  for (Value* term : sum->producer->inputs) collect_terms(term, depth - 1, terms);
}

/// Two biases that add up to `bias` and take less work, or none.
std::pair<Value*, Value*> smaller_parts(Value* bias, NodeBuilder& build) {
  const auto is_smaller = [&](const Value* part) {
    return product(part->shape) != product(bias->shape);
  };
  if (applies(bias->producer, ScalarOp::where)) {
    const Values& inputs = bias->producer->inputs;
    if (!is_smaller(inputs[0])) return {};
    for (const size_t side : {1, 2}) {
      const auto fill = inputs[side]->known_scalar();
      if (!fill || !(*fill <= hiding_bias) || inputs[3 - side]->known_scalar()) continue;
      Values mask{inputs[0], build.scalar(DataType::float32, 0),
                  build.scalar(DataType::float32, 0)};
      mask[side] = build.scalar(DataType::float32, absorbing_fill(*fill));
      return {inputs[3 - side], build.add("Where", mask)};
    }
    return {};
  }
  constexpr int deepest_sum = 3;
  Values terms;
  collect_terms(bias, deepest_sum, terms);
  const auto is_like = [](const Value* model) {
    return [model](const Value* term) { return term->shape == model->shape; };
  };
  const auto others = std::ranges::stable_partition(terms, is_like(terms[0]));
  if (others.empty() || !std::ranges::all_of(others, is_like(others[0])) ||
      !std::ranges::all_of(terms, is_smaller)) {
    return {};
  }
  std::array<Expr, 2> sums;
  for (Value* term : terms) {
    Expr& sum = sums[term->shape == terms[0]->shape ? 0 : 1];
    sum = plus_optional({build, term}, sum);
  }
  return {sums[0], sums[1]};
}

/// A bias broadcasts by itself. So it needs no Expand, and two parts that broadcast against each
/// other, such as a position bias and a padding mask, need not be combined.
bool shrink_attention_bias(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<Attention>()) return false;
  Values inputs = node.inputs;
  inputs.resize(std::max(inputs.size(), Attention::second_bias_input + 1));
  const Values given = inputs;
  Value*& first = inputs[Attention::bias_input];
  Value*& second = inputs[Attention::second_bias_input];
  if (first == nullptr) std::swap(first, second);
  for (Value** bias : {&first, &second}) {
    if (*bias != nullptr && viewed_input(*bias) && (*bias)->producer->op_type == "Expand") {
      *bias = viewed_input(*bias);
    }
  }
  if (first != nullptr && second == nullptr) {
    const auto parts = smaller_parts(first, site.build);
    if (parts.first != nullptr) std::tie(first, second) = parts;
  }
  if (inputs == given) return false;
  return site.replace_with(site.build.add(node.op_type, inputs, node.attributes));
}

}  // namespace

Rules attention_operand_rules() {
  return {
      {"share-key-heads", share_key_heads},
      {"shrink-attention-bias", shrink_attention_bias},
  };
}

}  // namespace ingot
