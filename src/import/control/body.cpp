#include "import/control/body.h"

#include <algorithm>

#include "ingot/limits.h"
#include "ops/control/control.h"

namespace ingot::onnx {

BodyDraft::BodyDraft(Scope& outer, const Origin& origin, AxisTies& ties)
    : scope(outer.state, *graph, ties, outer.depth + 1),
      build(scope.builder(origin)),
      outer_(outer),
      outer_build_(outer.builder(origin)) {
  if (const int64_t deepest_nesting = limits().nesting; scope.depth > deepest_nesting) {
    throw Refusal(origin, text("subgraphs may be nested {} deep at most", deepest_nesting));
  }
  ties.start_attempt();
}

std::optional<Dim> BodyDraft::known_inside(const Dim& size) const {
  if (size.is_static()) return size;
  const auto found = std::ranges::find(sizes_, size, &std::pair<Dim, Dim>::first);
  return found != sizes_.end() ? std::optional(found->second) : std::nullopt;
}

Value* BodyDraft::add_input(Value* argument, const std::vector<bool>& varies) {
  Shape shape;
  for (size_t axis = 0; axis < argument->shape.size(); ++axis) {
    const Dim& size = argument->shape[axis];
    if (axis < varies.size() && varies[axis]) {
      const std::string key = text("axis {} of input {}", axis, graph->inputs().size());
      const std::string name = text("carried{}", graph->symbols().size());
      shape.push_back(scope.ties.size_of(key, key, name, *graph));
    } else if (const auto known = known_inside(size)) {
      shape.push_back(*known);
    } else {
      const std::string name = to_string(size);
      const std::string hint = outer_.ties.hint_of(size, outer_.graph);
      shape.push_back(scope.ties.size_of(name, hint, name, *graph));
      sizes_.emplace_back(size, shape.back());
    }
  }
  arguments.push_back(argument);
  return graph->add_input(text("input{}", graph->inputs().size()), argument->type, shape);
}

Value* BodyDraft::capture(Value* value) {
  if (value->constant) return graph->add_constant(*value->constant);
  if (!value->sizes || !std::ranges::all_of(*value->sizes, [](const Dim& size) {
        return size.is_static() || size.is_never_negative();
      })) {
    return add_input(value);
  }
  // Sizes stay formulas inside. Each gets there as an axis of an empty tensor.
  Shape content;
  for (const Dim& size : *value->sizes) {
    if (!known_inside(size)) {
      add_input(outer_build_.add(
          "Expand", {outer_build_.scalar(DataType::float32, 0), outer_build_.integers({0, size})}));
    }
    content.push_back(known_inside(size).value());
  }
  return build.sizes(content, value->type, evaluate(value->shape));
}

OnnxValue BodyDraft::capture(const OnnxValue& item) {
  Values inside;
  for (Value* value : item.values()) {
    if (!captured_.contains(value)) captured_[value] = capture(value);
    inside.push_back(captured_[value]);
  }
  std::span<Value* const> source = inside;
  return item.taking(source);
}

void BodyDraft::capture(const Names& names) {
  for (const std::string& name : names) {
    if (outer_.has(name)) scope.define(name, capture(outer_[name]));
  }
}

void BodyDraft::add_output(Value* value) {
  graph->add_output(text("output{}", graph->outputs().size()), value);
}

Value* as_scalar(Value* value, NodeBuilder& build) {
  return value->rank() == 0 ? value : build.add("Reshape", {value, build.integers({})});
}

}  // namespace ingot::onnx
