#include "runtime/input_check.h"

#include <algorithm>

#include "ops/node_builder.h"

namespace ingot {
namespace {

std::string input_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Value* input : graph.inputs()) names.push_back(in_quotes(input->name));
  return names.empty() ? "the model has no inputs" : "the model's inputs are " + join(names, ", ");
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

}  // namespace

void check_inputs(const Executable& executable, const Inputs& inputs, SymbolValues& symbols) {
  const Graph& graph = executable.graph;
  for (const auto& [name, view] : inputs) {
    if (std::ranges::count(graph.inputs(), name, &Value::name) > 0) continue;
    fail("there is no input called {}; {}", in_quotes(name), input_names(graph));
  }
  symbols.assign(graph.input_symbol_count(), -1);
  for (const Value* input : graph.inputs()) {
    const auto found = inputs.find(input->name);
    if (found == inputs.end()) {
      fail("input {} is missing; {}", in_quotes(input->name), input_names(graph));
    }
    const TensorView& view = found->second;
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
