#include "import/broadcast_axes.h"

#include <algorithm>
#include <map>

#include "core/dim_symbols.h"
#include "ops/math/elementwise.h"
#include "ops/math/matrix.h"
#include "ops/math/reduction.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/generator.h"
#include "ops/tensor/view.h"

namespace ingot {
namespace {

struct InputAxis {
  const Value* input;
  int64_t axis;
  /// Counted through the axes of all inputs.
  int64_t number;
};

/// What a node does with an axis of size 1.
struct Outcome {
  enum class Kind { unknown, broadcasts, keeps };

  static Outcome keeps(int64_t axis) { return {Kind::keeps, axis}; }

  Kind kind = Kind::unknown;
  /// Where its outputs have the axis, if they keep it.
  int64_t axis = 0;
};

int64_t axis_attribute(const Node& node, int64_t fallback) {
  const int64_t axis = AttributeReader(node.attributes).take_int("axis", fallback);
  return static_cast<int64_t>(checked_axis(axis, node.inputs[0]->rank()));
}

/// Follows the axes that have size 1 in the model, but `size` repeats in the engine.
class RepeatTrace {
 public:
  RepeatTrace(Dim size, const Graph& graph) : size_(std::move(size)) {
    for (const Node& node : graph.nodes()) {
      if (!node.as<Sizes>() || is_free_of_size(node.output())) continue;
      spelt_with_size_.insert(node.origin.name);
      // EyeLike and its kin do not even read the tensor whose shape they take.
      has_hidden_use_ = has_hidden_use_ || node.origin.op_type.ends_with("Like");
    }
  }

  /// Whether every result is the same in both.
  bool is_harmless(const std::vector<InputAxis>& axes) {
    if (has_hidden_use_) return false;
    repeated_.clear();
    pending_.clear();
    for (const InputAxis& start : axes) {
      if (!mark(start.input, start.axis)) return false;
    }
    while (!pending_.empty()) {
      const Node& node = *pending_.extract(pending_.begin()).mapped();
      const Outcome outcome = outcome_of(node);
      if (outcome.kind == Outcome::Kind::unknown) return false;
      if (outcome.kind == Outcome::Kind::broadcasts) continue;
      for (const Value* output : node.outputs) {
        if (!mark(output, outcome.axis)) return false;
      }
    }
    return true;
  }

 private:
  bool mark(const Value* value, int64_t axis) {
    if (value->is_output || axis >= value->rank() || value->shape[axis] != size_) return false;
    for (const Node* consumer : value->consumers) pending_[consumer->output()->id] = consumer;
    return repeated_.emplace(value, axis).second;
  }

  bool is_repeated(const Value* value) const { return repeated_.contains(value); }

  /// For inputs that are aligned at their last axes, of which `unbroadcast` take no part.
  Outcome broadcasting(const Node& node, int64_t unbroadcast) const {
    const Value* first =
        *std::ranges::find_if(node.inputs, [&](auto* v) { return is_repeated(v); });
    const int64_t back = first->rank() - repeated_.at(first);
    if (back <= unbroadcast) return {};
    Outcome outcome = Outcome::keeps(node.output()->rank() - back);
    for (const Value* input : node.inputs) {
      const int64_t axis = input->rank() - back;
      if (input->rank() < unbroadcast) return {};
      if (is_repeated(input)) {
        if (repeated_.at(input) != axis) return {};
      } else if (axis >= 0 && input->shape[axis] != 1) {
        if (input->shape[axis] != size_) return {};
        outcome.kind = Outcome::Kind::broadcasts;
      }
    }
    return outcome;
  }

  Outcome expanding(const Node& node, int64_t axis) const {
    const std::optional<Shape> target = node.inputs[1]->known_integers();
    const int64_t back = node.inputs[0]->rank() - axis;
    if (!target) return {};
    const Dim wanted = back <= std::ssize(*target) ? (*target)[target->size() - back] : 1;
    if (wanted == size_) return {Outcome::Kind::broadcasts};
    return wanted == 1 ? Outcome::keeps(node.output()->rank() - back) : Outcome();
  }

  bool is_free_of_size(const Value* list) const {
    const std::optional<Shape> content = list->known_integers();
    const auto uses_size = [&](const Dim& entry) {
      return symbols_in(entry).contains(size_.as_symbol().value());
    };
    return content && std::ranges::none_of(*content, uses_size);
  }

  Outcome reshaping(const Node& node, int64_t axis) const {
    const Value* list = node.input(1);
    if (list != nullptr ? !is_free_of_size(list) : node.op_type == "Squeeze") return {};
    const Dim outer = product(axes_of(node.inputs[0]->shape, 0, axis));
    const Shape& shape = node.output()->shape;
    const auto found = std::ranges::find(shape, size_);
    if (std::ranges::count(node.inputs[0]->shape, size_) != 1 ||
        product(Shape(shape.begin(), found)) != outer) {
      return {};
    }
    return Outcome::keeps(found - shape.begin());
  }

  /// Taking the shape is harmless if only other sizes are picked from it.
  Outcome measuring(const Node& node) const {
    const auto picks_others = [&](const Node* picker) {
      return picker->op->moved_inputs() > 0 && picker->outputs.size() == 1 &&
             is_free_of_size(picker->output());
    };
    const Value* sizes = node.output();
    const bool is_harmless =
        is_free_of_size(sizes) || (spelt_with_size_.empty() && !sizes->is_output &&
                                   std::ranges::all_of(sizes->consumers, picks_others));
    return {is_harmless ? Outcome::Kind::broadcasts : Outcome::Kind::unknown};
  }

  static Outcome reducing(const Node& node, int64_t axis) {
    const Reduce& reduce = *node.as<Reduce>();
    const auto is_reduced = reduce.reduced_axes(InputInfos(node.inputs));
    if (!is_reduced || (*is_reduced)[axis]) return {};
    const auto dropped = std::count(is_reduced->begin(), is_reduced->begin() + axis, true);
    return Outcome::keeps(reduce.keeps_axes ? axis : axis - dropped);
  }

  /// For a node whose first input alone is repeated.
  Outcome outcome_of_first(const Node& node, int64_t axis) const {
    const std::string& type = node.op_type;
    if (type == "Shape") return measuring(node);
    if (type == "Expand") return expanding(node, axis);
    if (node.as<Reshaping>()) return reshaping(node, axis);
    if (node.as<Reduce>()) return reducing(node, axis);
    if (const auto* transpose = node.as<Transpose>()) {
      const Ints order = transpose->permutation(node.output()->rank());
      return Outcome::keeps(std::ranges::find(order, axis) - order.begin());
    }
    if (type == "Gather" && axis != axis_attribute(node, 0)) {
      const bool is_behind = axis > axis_attribute(node, 0);
      return Outcome::keeps(is_behind ? axis + node.inputs[1]->rank() - 1 : axis);
    }
    const bool is_layer = type == "Conv" || type == "ConvTranspose" || type.ends_with("Pool");
    const bool keeps =
        type == "Slice" || (type == "Split" && axis != axis_attribute(node, 0)) ||
        (is_layer && axis == 0 && node.outputs.size() == 1) ||
        (type == "MatMul" && axis + 2 == node.output()->rank() && node.inputs[1]->rank() == 2) ||
        ((type == "Softmax" || type == "LayerNormalization") && axis < axis_attribute(node, -1) &&
         std::ranges::all_of(
             node.inputs.begin() + 1, node.inputs.end(),
             [](const Value* other) { return !other || other->constant; }));
    if (keeps) return Outcome::keeps(axis);
    return type == "MatMul" ? broadcasting(node, 2) : Outcome();
  }

  Outcome outcome_of(const Node& node) const {
    if (!node.size_deciding_inputs.empty() || spelt_with_size_.contains(node.origin.name))
      return {};
    if (node.as<Elementwise>()) return broadcasting(node, 0);
    const auto count = std::ranges::count_if(node.inputs, [&](auto* v) { return is_repeated(v); });
    if (count == 1 && is_repeated(node.inputs[0])) {
      return outcome_of_first(node, repeated_.at(node.inputs[0]));
    }
    if (node.as<MatMul>()) return broadcasting(node, 2);
    if (node.op_type == "Gather" && count == 1) {
      return Outcome::keeps(axis_attribute(node, 0) + repeated_.at(node.inputs[1]));
    }
    if (node.as<Concat>() && count == std::ssize(node.inputs)) {
      const int64_t axis = repeated_.at(node.inputs[0]);
      const auto is_alike = [&](const Value* part) { return repeated_.at(part) == axis; };
      if (std::ranges::all_of(node.inputs, is_alike)) return Outcome::keeps(axis);
    }
    return {};
  }

  Dim size_;
  /// The model's nodes whose translation has the size in a formula, from whichever input.
  std::set<std::string> spelt_with_size_;
  bool has_hidden_use_ = false;
  std::map<const Value*, int64_t> repeated_;
  /// By the number of their first output, which puts producers first.
  std::map<int, const Node*> pending_;
};

/// The sets of `axes` that may be 1 together. Two that may each be 1 need not be such a set.
std::vector<Ints> harmless_sets(RepeatTrace trace, std::vector<InputAxis> axes) {
  constexpr size_t most_combined = 5;
  std::erase_if(axes, [&](const InputAxis& axis) { return !trace.is_harmless({axis}); });
  std::vector<std::vector<InputAxis>> sets;
  for (const InputAxis& axis : axes) {
    for (size_t i = axes.size() <= most_combined ? sets.size() : 0; i-- > 0;) {
      const std::vector<InputAxis> larger = joined(sets[i], {axis});
      if (trace.is_harmless(larger)) sets.push_back(larger);
    }
    sets.push_back({axis});
  }
  std::vector<Ints> numbers(sets.size());
  for (size_t i = 0; i < sets.size(); ++i) {
    for (const InputAxis& axis : sets[i]) numbers[i].push_back(axis.number);
  }
  return numbers;
}

}  // namespace

void find_broadcast_axes(ImportedModel& model) {
  std::vector<std::vector<InputAxis>> by_symbol(model.ranges.size());
  int64_t number = 0;
  for (const Value* input : model.graph.inputs()) {
    for (int64_t axis = 0; axis < input->rank(); ++axis, ++number) {
      const auto symbol = input->shape[axis].as_symbol();
      if (symbol) by_symbol[*symbol].push_back({input, axis, number});
    }
  }
  for (size_t symbol = 0; symbol < by_symbol.size(); ++symbol) {
    if (by_symbol[symbol].size() < 2) continue;
    model.ranges[symbol].broadcast_axes =
        harmless_sets({model.graph.symbols()[symbol], model.graph}, by_symbol[symbol]);
  }
}

}  // namespace ingot
