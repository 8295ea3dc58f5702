#include "ops/control/control.h"

#include <algorithm>

namespace ingot {
namespace {

/// Writes a body's sizes in the symbols of its caller.
class SizeMap {
 public:
  /// `first_input` is the body's input that takes the node's input `first_argument`.
  SizeMap(const Graph& body, size_t first_input, Inference& inference, size_t first_argument) {
    for (size_t number = 0; number < body.symbols().size(); ++number) {
      meanings_.push_back(unknown(number));
    }
    if (body.inputs().size() + first_argument != inference.inputs.size() + first_input) {
      fail("its body has {} inputs, which its own do not fit", body.inputs().size());
    }
    for (size_t i = first_input; i < body.inputs().size(); ++i) {
      const Value& input = *body.inputs()[i];
      const ValueInfo& argument = inference.inputs[i - first_input + first_argument];
      if (argument.type != input.type || argument.rank() != input.rank()) {
        fail("its body takes {} {}, but is given {} {}", input.type, input.shape, argument.type,
             argument.shape);
      }
      for (size_t axis = 0; axis < input.shape.size(); ++axis) {
        // Where a body ties several sizes, all bodies should name the same one: the earliest.
        const auto symbol = input.shape[axis].as_symbol();
        const Dim& size = argument.shape[axis];
        if (symbol && size.symbols_needed() <= meanings_[*symbol].symbols_needed()) {
          meanings_[*symbol] = size;
        }
      }
    }
  }

  /// For a size that changes from trip to trip.
  void forget(const Dim& size) {
    if (const auto symbol = size.as_symbol()) meanings_[*symbol] = unknown(*symbol);
  }

  std::optional<Dim> outside(const Dim& size) const {
    const Dim result = substituted({size}, meanings_).front();
    return result.symbols_needed() > first_unknown ? std::nullopt : std::optional(result);
  }

 private:
  // No graph has this many symbols.
  static constexpr int first_unknown = 1 << 30;

  static Dim unknown(size_t number) {
    return Dim::symbol(first_unknown + static_cast<int>(number), "");
  }

  Shape meanings_;
};

Dim known_or_new(const std::optional<Dim>& size, Inference& inference) {
  return size ? *size : inference.unknown_shape(1).front();
}

void require_single(const ValueInfo& value, DataType type, const char* what) {
  if (value.type == type && product(value.shape) == 1) return;
  fail("{} must be one {}, but is {} {}", what, type, value.type, value.shape);
}

const Value& output_of(const Graph& body, size_t index) {
  if (index >= body.outputs().size()) fail("its body has too few outputs");
  return *body.outputs()[index].value;
}

Body take_body(AttributeReader& attributes, const std::string& role) {
  if (auto failure = attributes.take<std::string>(role + "_failure")) {
    return {role, nullptr, *std::move(failure)};
  }
  std::optional<Subgraph> graph = attributes.take<Subgraph>(role);
  if (!graph) fail("attribute {} is missing", in_quotes(role));
  return {role, *std::move(graph), {}};
}

}  // namespace

void Control::reference(InputTensors /*inputs*/, OutputTensors /*outputs*/) const {
  fail("its results come from its bodies, not from a kernel");
}

If::If(AttributeReader& attributes) {
  for (const char* role : {"then_branch", "else_branch"}) {
    bodies.push_back(take_body(attributes, role));
  }
  if (!bodies[0].graph && !bodies[1].graph) throw Error(bodies[0].failure);
}

void If::infer(Inference& inference) const {
  require_single(inference.inputs[0], DataType::boolean, "the condition");
  const Graph& first = *bodies[bodies[0].graph ? 0 : 1].graph;
  const Graph& second = *bodies[bodies[1].graph ? 1 : 0].graph;
  const SizeMap first_sizes(first, 0, inference, first_argument());
  const SizeMap second_sizes(second, 0, inference, first_argument());
  for (size_t i = 0; i < std::max(first.outputs().size(), second.outputs().size()); ++i) {
    const Value& a = output_of(first, i);
    const Value& b = output_of(second, i);
    if (a.type != b.type || a.rank() != b.rank()) {
      fail("its branches give {} {} and {} {} as output {}", a.type, a.shape, b.type, b.shape, i);
    }
    Shape shape;
    for (size_t axis = 0; axis < a.shape.size(); ++axis) {
      const std::optional<Dim> size = first_sizes.outside(a.shape[axis]);
      const bool agree = size == second_sizes.outside(b.shape[axis]);
      shape.push_back(known_or_new(agree ? size : std::nullopt, inference));
    }
    inference.add_output(a.type, shape);
  }
}

size_t If::branch_for(bool condition) const {
  const size_t index = condition ? 0 : 1;
  if (!bodies[index].graph) {
    fail("its {} is taken, but cannot run: {}", bodies[index].role, bodies[index].failure);
  }
  return index;
}

Loop::Loop(AttributeReader& attributes)
    : carried_count(attributes.take_required<int64_t>("carried_count")),
      joined_count(attributes.take_int("joined_count", 0)) {
  const Body& body = bodies.emplace_back(take_body(attributes, "body"));
  if (!body.graph) throw Error(body.failure);
  if (carried_count >= std::min(body.graph->inputs().size(), body.graph->outputs().size())) {
    fail("its body lacks inputs or outputs for {} carried values", carried_count);
  }
  if (joined_count >= body.graph->outputs().size() - carried_count) {
    fail("its body lacks outputs for {} joined values", joined_count);
  }
  require_single(*body.graph->inputs()[0], DataType::int64, "the trip's number");
  require_single(output_of(*body.graph, 0), DataType::boolean, "the body's condition");
  never_breaks = output_of(*body.graph, 0).known_scalar().value_or(0) != 0;
}

Dim Loop::trip_count(Inference& inference) const {
  const std::optional<Shape> most = inference.inputs[0].known_integers();
  const bool starts = inference.inputs[1].known_scalar().value_or(0) != 0;
  return most && starts && never_breaks ? max_of(most->front(), 0)
                                        : inference.unknown_shape(1).front();
}

void Loop::infer(Inference& inference) const {
  require_single(inference.inputs[0], DataType::int64, "the trip count");
  require_single(inference.inputs[1], DataType::boolean, "the condition");
  const Graph& body = *bodies.front().graph;
  SizeMap sizes(body, 1, inference, first_argument());
  for (size_t i = 1; i <= carried_count; ++i) {
    const Value& before = *body.inputs()[i];
    const Value& after = output_of(body, i);
    if (before.type != after.type || before.rank() != after.rank()) {
      fail("its body turns a carried value from {} {} into {} {}", before.type, before.shape,
           after.type, after.shape);
    }
    Shape shape = inference.inputs[first_argument() + i - 1].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (before.shape[axis] == after.shape[axis]) continue;
      sizes.forget(before.shape[axis]);
      shape[axis] = inference.unknown_shape(1).front();
    }
    inference.add_output(before.type, shape);
  }
  std::optional<Dim> trips;
  for (size_t i = carried_count + 1; i < body.outputs().size(); ++i) {
    const Value& slice = output_of(body, i);
    const bool is_joined = i + joined_count >= body.outputs().size();
    if (is_joined && slice.rank() == 0) fail("its body gives a scalar to be joined");
    if (!trips && !is_joined) trips = trip_count(inference);
    Shape shape{is_joined ? inference.unknown_shape(1).front() : trips.value()};
    for (const Dim& size : axes_of(slice.shape, is_joined ? 1 : 0, slice.rank())) {
      shape.push_back(known_or_new(sizes.outside(size), inference));
    }
    inference.add_output(slice.type, shape);
  }
}

std::vector<Graph*> bodies_of(const Node& node) {
  std::vector<Graph*> graphs;
  if (const auto* control = node.as<Control>()) {
    for (const Body& body : control->bodies) {
      if (body.graph) graphs.push_back(body.graph.get());
    }
  }
  return graphs;
}

std::vector<std::string> failures_of(const Node& node) {
  std::vector<std::string> warnings;
  for (const Body& body : node.as<Control>()->bodies) {
    if (body.graph) continue;
    warnings.push_back(
        text("{}: a run that takes its {} will fail: {}", node.origin, body.role, body.failure));
  }
  return warnings;
}

void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes()) {
    for (Graph* body : bodies_of(node)) for_each_graph(*body, visit);
  }
}

void bind_symbols(const Value& input, const Ints& shape, SymbolValues& symbols) {
  bool fits = shape.size() == input.shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const auto symbol = input.shape[axis].as_symbol();
    if (symbol && symbols[*symbol] < 0) symbols[*symbol] = shape[axis];
    fits = input.shape[axis].evaluate(symbols) == shape[axis];
  }
  if (!fits) fail("a tensor of shape {} is given where {} is taken", shape, input.shape);
}

void learn_symbols(const Value& output, const Ints& shape, SymbolValues& symbols) {
  for (size_t axis = 0; axis < output.shape.size(); ++axis) {
    if (const auto symbol = output.shape[axis].as_symbol()) {
      if (*symbol >= std::ssize(symbols)) symbols.resize(*symbol + 1, -1);
      if (symbols[*symbol] < 0) symbols[*symbol] = shape.at(axis);
    }
    if (output.shape[axis].evaluate(symbols) == shape.at(axis)) continue;
    fail("a result has shape {}, where {} was inferred", shape, output.shape);
  }
}

Ints shape_without_trips(const Value& output, const SymbolValues& symbols) {
  Ints shape;
  for (const Dim& size : output.shape) {
    shape.push_back(size.symbols_needed() > std::ssize(symbols) ? 0 : size.evaluate(symbols));
  }
  return shape;
}

void check_slice(const Ints& slice, const Ints& earlier) {
  if (slice == earlier) return;
  fail("one trip gives shape {} and a later one {}, so they cannot be stacked", earlier, slice);
}

namespace {

const Registered<OperatorEntry> control_operators{
    operator_entry<If>("ingot.If", 1, any_number),
    operator_entry<Loop>("ingot.Loop", 2, any_number),
};

}  // namespace
}  // namespace ingot
