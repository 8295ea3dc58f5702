#include "import/missing_axes.h"

#include <algorithm>
#include <map>
#include <set>

#include "ops/control/check.h"
#include "ops/control/control.h"
#include "ops/expr.h"
#include "ops/math/elementwise.h"
#include "ops/math/reduction.h"

namespace ingot {
namespace {

/// What a node does with an input that lacks axes.
struct Effect {
  MissingAxes tolerates = MissingAxes::none;
  /// Whether its result lacks them too.
  bool passes_on = false;
};

/// For each value that may lack axes, the positions of the given values that are the cause.
using Causes = std::map<const Value*, std::set<size_t>>;

/// Broadcasting aligns the last axes, and so puts back leading ones.
Effect broadcasting(const Node& node, const Causes& causes) {
  const auto has_axes = [](const Value* input) { return input->rank() > 0; };
  if (std::ranges::count_if(node.inputs, has_axes) <= 1) return {MissingAxes::any, true};
  const auto is_whole = [&](const Value* input) {
    return !causes.contains(input) && input->rank() == node.output()->rank();
  };
  return {MissingAxes::leading, std::ranges::none_of(node.inputs, is_whole)};
}

bool copies_no_size(const Node& reshape) {
  const std::optional<Shape> target = reshape.inputs[1]->known_integers();
  return target && std::ranges::count(*target, Dim(0)) == 0;
}

Effect effect_of(const Node& node, const Causes& causes) {
  if (node.as<Elementwise>()) return broadcasting(node, causes);
  const auto lacks_axes = [&](const Value* input) { return causes.contains(input); };
  if (std::any_of(node.inputs.begin() + 1, node.inputs.end(), lacks_axes)) return {};
  const std::string& type = node.op_type;
  const Value& x = *node.inputs[0];
  if (type == "Size" || (type == "Reshape" && copies_no_size(node))) return {MissingAxes::any};
  if (type == "Identity" || (type == "Squeeze" && node.inputs.size() == 1)) {
    return {MissingAxes::any, true};
  }
  if (node.as<Reduce>() && node.inputs.size() == 1 && node.output()->rank() == 0) {
    return {MissingAxes::any};
  }
  if (type == "Expand") {
    return {MissingAxes::leading, product(node.inputs[1]->shape) != node.output()->rank()};
  }
  const bool has_last_axis = x.rank() > 0 && x.shape.back().is_static() && x.shape.back() != 1;
  const bool works_on_rows =
      (type == "MatMul" && node.inputs[1]->rank() == 2) ||
      (type.ends_with("Softmax") && AttributeReader(node.attributes).take_int("axis", -1) == -1);
  return has_last_axis && works_on_rows ? Effect{MissingAxes::any, true} : Effect();
}

bool has_open_axes(const Node& node) {
  return node.op_type == "Squeeze" && node.inputs.size() == 1 && !is_static(node.inputs[0]->shape);
}

/// Replaces a Squeeze without axes by one that drops the static sizes of 1.
void keep_dynamic_axes(Graph& graph, Node& squeeze, MissingAxes harmless) {
  NodeBuilder build(graph, &squeeze, squeeze.origin);
  const Shape& shape = squeeze.output()->shape;
  for (size_t axis = 1; harmless == MissingAxes::leading && axis < shape.size(); ++axis) {
    const auto distance_from_one = [](const Dim& size) { return max_of(size - 1, Dim(1) - size); };
    const Dim leads = Dim(1) - distance_from_one(product(axes_of(shape, 0, axis)));
    add_check(build, {Requirement::Kind::at_least,
                      max_of(distance_from_one(shape[axis]), leads),
                      1,
                      "without axes, it would drop an inner dynamic size of {}, which is 1. Fix it "
                      "with the shapes option",
                      {squeeze.inputs[0]->shape}});
  }
  graph.replace_uses(squeeze.output(), Expr(build, squeeze.inputs[0]).reshaped(shape));
  graph.remove_if_unused(squeeze);
}

}  // namespace

std::vector<MissingAxes> harmless_missing_axes(const Graph& graph,
                                               const std::vector<const Value*>& values) {
  std::vector<MissingAxes> harmless(values.size(), MissingAxes::any);
  Causes causes;
  for (size_t i = 0; i < values.size(); ++i) causes[values[i]].insert(i);
  for (const Node& node : graph.nodes()) {
    std::set<size_t> met;
    for (const Value* input : node.inputs) {
      if (causes.contains(input)) met.insert(causes[input].begin(), causes[input].end());
    }
    if (met.empty()) continue;
    const Effect effect = effect_of(node, causes);
    for (const size_t cause : met) harmless[cause] = std::min(harmless[cause], effect.tolerates);
    if (effect.passes_on) causes[node.output()].merge(met);
  }
  for (const auto& [name, output] : graph.outputs()) {
    for (const size_t cause : causes[output]) harmless[cause] = MissingAxes::none;
  }
  return harmless;
}

void relax_squeezes(Graph& graph) {
  for_each_graph(graph, [](Graph& part) {
    std::vector<const Value*> results;
    for (const Node& node : part.nodes()) {
      if (has_open_axes(node)) results.push_back(node.output());
    }
    if (results.empty()) return;
    const std::vector<MissingAxes> harmless = harmless_missing_axes(part, results);
    for (size_t i = 0; i < results.size(); ++i) {
      Node* squeeze = results[i]->producer;
      if (squeeze == nullptr || harmless[i] == MissingAxes::none) continue;
      keep_dynamic_axes(part, *squeeze, harmless[i]);
    }
  });
}

}  // namespace ingot
