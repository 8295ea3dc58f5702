#include "import/standard_form.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ops/composite.h"
#include "ops/tensor/generator.h"

namespace ingot {
namespace {

/// Turns what `Dim::encode` wrote into nodes, which give a list of one size.
class FormulaWriter {
 public:
  FormulaWriter(const Graph& graph, const Node& node, NodeBuilder& build) : build_(build) {
    sources_ = graph.inputs();
    sources_.insert(sources_.end(), node.inputs.begin(), node.inputs.end());
  }

  Expr write(std::span<const int64_t>& code) {
    Expr sum = number(0);
    for (int64_t terms = take(code); terms > 0; --terms) {
      Expr expr = number(take(code));
      for (int64_t factors = take(code); factors > 0; --factors) expr = expr * atom(code);
      sum = sum + expr;
    }
    return sum;
  }

 private:
  static int64_t take(std::span<const int64_t>& code) {
    return std::exchange(code, code.subspan(1)).front();
  }

  Expr number(int64_t value) { return {build_, build_.integers({value})}; }

  Expr symbol(int64_t wanted) {
    for (Value* source : sources_) {
      for (int64_t axis = 0; axis < source->rank(); ++axis) {
        if (source->shape[axis].as_symbol() != wanted) continue;
        return Expr(build_, source).apply("Shape", {}, {{"start", axis}, {"end", axis + 1}});
      }
    }
    fail("no tensor has the size number {}", wanted);
  }

  Expr atom(std::span<const int64_t>& code) {
    enum Kind : int64_t { plain, floor_div, min, max };
    const int64_t kind = take(code);
    if (kind == plain) return symbol(take(code));
    const Expr a = write(code);
    const Expr b = write(code);
    if (kind == floor_div) return (a - a.apply("Mod", {b})) / b;
    if (kind == min || kind == max) return a.apply(kind == min ? "Min" : "Max", {b});
    return equal(a, number(1)).choose(b, a);
  }

  NodeBuilder& build_;
  std::vector<Value*> sources_;
};

Value* spell_sizes(const Graph& graph, const Node& node, NodeBuilder& build) {
  const Value& result = *node.output();
  FormulaWriter writer(graph, node, build);
  Values parts;
  for (const Dim& size : result.sizes.value()) {
    Ints code;
    size.encode(code);
    std::span<const int64_t> rest = code;
    parts.push_back(writer.write(rest));
  }
  const Expr list(build, build.add("Concat", parts, {{"axis", int64_t{0}}}));
  return list.reshaped(result.shape).cast(result.type);
}

/// A decomposition may add other operators of Ingot's own.
void decompose_own_operators(Graph& graph) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
      Node& node = *next++;
      if (!node.op_type.starts_with("ingot.") || !node.as<CompositeOperator>()) continue;
      decompose(graph, node);
      has_changed = true;
    }
  }
}

}  // namespace

std::vector<std::string> spell_in_standard_onnx(Graph& graph) {
  decompose_own_operators(graph);
  std::set<std::string> remaining;
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if (!node.op_type.starts_with("ingot.")) continue;
    NodeBuilder build(graph, &node, node.origin);
    if (node.as<Sizes>()) {
      graph.replace_uses(node.output(), spell_sizes(graph, node, build));
    } else if (node.op_type == "ingot.Check") {
      node.op_type = "Identity";  // A check is never removed under its own name.
    } else {
      remaining.insert(node.op_type);
    }
    graph.remove_if_unused(node);
  }
  // ONNX wants each name once, and the writer's own nodes have none.
  std::set<std::string> taken;
  for (Node& node : graph.nodes()) {
    while (!taken.insert(node.origin.name).second) node.origin.name += text("#{}", taken.size());
  }
  return {remaining.begin(), remaining.end()};
}

}  // namespace ingot
