#include "runtime/input_check.h"

#include <algorithm>

#include "ops/node_builder.h"

namespace ingot {
namespace {

std::string input_names(const Graph& graph) {
  if (graph.inputs().empty()) return "the model has no inputs";
  return "the model's inputs are " + quoted_names(graph.inputs(), &Value::name);
}

void check_shape(const Value& input, const Ints& shape, const std::vector<SymbolRange>& ranges,
                 SymbolValues& symbols) {
  const auto mismatch = [&] {
    return text("input {} has shape {}, but the engine takes {}", in_quotes(input.name), shape,
                input.shape);
  };
  if (shape.size() != input.shape.size()) throw Error(mismatch());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = input.shape[axis];
    const auto symbol = size.as_symbol();
    if (!symbol) {
      if (size != shape[axis]) throw Error(mismatch());
      continue;
    }
    const SymbolRange& range = ranges[*symbol];
    if (shape[axis] < 0) throw Error(mismatch());
    if (shape[axis] < range.min || shape[axis] > range.max) {
      fail("{}, with {} from {} to {}", mismatch(), size, range.min, range.max);
    }
    if (symbols[*symbol] >= 0 && symbols[*symbol] != shape[axis]) {
      fail("{}, and {} is {} elsewhere in the inputs", mismatch(), size, symbols[*symbol]);
    }
    symbols[*symbol] = shape[axis];
  }
}

template <class Given>
void check_names(const Graph& graph, const std::map<std::string, Given>& given) {
  for (const auto& [name, unused] : given) {
    if (std::ranges::count(graph.inputs(), name, &Value::name) > 0) continue;
    fail("there is no input called {}; {}", in_quotes(name), input_names(graph));
  }
  for (const Value* input : graph.inputs()) {
    if (given.contains(input->name)) continue;
    fail("input {} is missing; {}", in_quotes(input->name), input_names(graph));
  }
}

}  // namespace

SymbolValues check_input_shapes(const Executable& executable, const NamedShapes& shapes) {
  check_names(executable.graph, shapes);
  SymbolValues symbols(executable.graph.input_symbol_count(), -1);
  for (const Value* input : executable.graph.inputs()) {
    check_shape(*input, shapes.at(input->name), executable.ranges, symbols);
  }
  return symbols;
}

NamedShapes output_shapes_of(const Executable& executable, const SymbolValues& symbols) {
  check_requirements(executable.segments.front(), symbols);
  NamedShapes shapes;
  for (size_t i = 0; i < executable.schedule.outputs.size(); ++i) {
    Ints& sizes = shapes[executable.graph.outputs()[i].name];
    for (const Dim& size : executable.schedule.outputs[i].shape) {
      sizes.push_back(size.symbols_needed() <= std::ssize(symbols) ? size.evaluate(symbols) : -1);
    }
  }
  return shapes;
}

void check_inputs(const Executable& executable, const Inputs& inputs, SymbolValues& symbols) {
  const Graph& graph = executable.graph;
  check_names(graph, inputs);
  symbols.assign(graph.input_symbol_count(), -1);
  for (const Value* input : graph.inputs()) {
    const TensorView& view = inputs.at(input->name);
    if (view.type != input->type) {
      fail("input {} is {}, but the model takes {}", in_quotes(input->name), view.type,
           input->type);
    }
    check_shape(*input, view.shape, executable.ranges, symbols);
    const int64_t bytes = checked_multiply(product(view.shape), int64_t(element_bytes(view.type)));
    if (bytes == 0) continue;
    if (view.data == nullptr) fail("input {} has a null buffer", in_quotes(input->name));
    if (view.location == Location::host) continue;
    try {
      executable.backend->check_device_address(view.data, bytes);
    } catch (const Error& error) {
      fail("input {}: {}", in_quotes(input->name), error.what());
    }
  }
}

void check_requirements(const Executable::Segment& segment, const SymbolValues& symbols) {
  for (const auto& [node, requirement] : segment.requirements) {
    if (requirement->holds(symbols)) continue;
    std::vector<Shape> shapes;
    for (const Shape& shape : requirement->shapes)
      shapes.push_back(to_shape(evaluate(shape, symbols)));
    throw NodeError(node->origin, requirement->explain(shapes));
  }
}

}  // namespace ingot
