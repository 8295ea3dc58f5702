#include "runtime/input_check.h"

#include <algorithm>
#include <ranges>

#include "ops/node_builder.h"

namespace ingot {
namespace {

std::string input_names(const Graph& graph) {
  if (graph.inputs().empty()) return "the model has no inputs";
  return "the model's inputs are " + quoted_names(graph.inputs(), &Value::name);
}

std::string mismatch(const Value& input, const Ints& shape) {
  return text("input {} has shape {}, but the engine takes {}", in_quotes(input.name), shape,
              input.shape);
}

[[noreturn]] void refuse_other_size(const Value& input, const Ints& shape, const Dim& size,
                                    int64_t elsewhere) {
  fail(
      "{}, and {} is {} elsewhere in the inputs. If the model allows them to differ, build it with "
      "a different range of shapes for each",
      mismatch(input, shape), size, elsewhere);
}

void bind_axis(const Value& input, const Ints& shape, size_t axis, const SymbolRange& range,
               int64_t& symbol) {
  const Dim& size = input.shape[axis];
  if (shape[axis] < 0) throw Error(mismatch(input, shape));
  if (shape[axis] < range.min || shape[axis] > range.max) {
    fail("{}, with {} from {} to {}", mismatch(input, shape), size, range.min, range.max);
  }
  if (symbol >= 0 && symbol != shape[axis]) refuse_other_size(input, shape, size, symbol);
  symbol = shape[axis];
}

/// Leaves out the sizes of 1 that might be broadcast, and says whether there were any.
bool check_shape(const Value& input, const Ints& shape, const std::vector<SymbolRange>& ranges,
                 SymbolValues& symbols) {
  // As in ONNX Runtime, a scalar may come as a list of one.
  if (input.shape.empty() && std::ranges::count(shape, 1) == std::ssize(shape)) return false;
  if (shape.size() != input.shape.size()) throw Error(mismatch(input, shape));
  bool may_broadcast = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto symbol = input.shape[axis].as_symbol();
    if (!symbol) {
      if (input.shape[axis] != shape[axis]) throw Error(mismatch(input, shape));
    } else if (shape[axis] == 1 && !ranges[*symbol].broadcast_axes.empty()) {
      may_broadcast = true;
    } else {
      bind_axis(input, shape, axis, ranges[*symbol], symbols[*symbol]);
    }
  }
  return may_broadcast;
}

/// Checks the sizes of 1 that `check_shape` left out.
template <class ShapeOf>
void check_broadcasts(const Executable& executable, const ShapeOf& shape_of,
                      SymbolValues& symbols) {
  struct Broadcast {
    Ints axes;
    const Value* last_input = nullptr;
  };
  std::map<int, Broadcast> by_symbol;
  int64_t number = 0;
  for (const Value* input : executable.graph.inputs()) {
    const Ints& shape = shape_of(*input);
    for (size_t axis = 0; axis < input->shape.size(); ++axis, ++number) {
      const auto symbol = input->shape[axis].as_symbol();
      if (!symbol || shape[axis] != 1 || symbols[*symbol] == 1) continue;
      if (symbols[*symbol] < 0) {
        bind_axis(*input, shape, axis, executable.ranges[*symbol], symbols[*symbol]);
      } else {
        by_symbol[*symbol].axes.push_back(number);
        by_symbol[*symbol].last_input = input;
      }
    }
  }
  for (const auto& [symbol, broadcast] : by_symbol) {
    if (std::ranges::count(executable.ranges[symbol].broadcast_axes, broadcast.axes) > 0) continue;
    refuse_other_size(*broadcast.last_input, shape_of(*broadcast.last_input),
                      executable.graph.symbols()[symbol], symbols[symbol]);
  }
}

template <class ShapeOf>
void check_shapes(const Executable& executable, const ShapeOf& shape_of, SymbolValues& symbols) {
  symbols.assign(executable.graph.input_symbol_count() - executable.graph.spare_symbol_count(), -1);
  symbols.resize(executable.graph.input_symbol_count(), 0);
  bool may_broadcast = false;
  for (const Value* input : executable.graph.inputs()) {
    may_broadcast |= check_shape(*input, shape_of(*input), executable.ranges, symbols);
  }
  if (may_broadcast) check_broadcasts(executable, shape_of, symbols);
}

template <class Given>
void check_names(const Executable& executable, const std::map<std::string, Given>& given) {
  const Graph& graph = executable.graph;
  const auto is_given = [&](const Value* input) { return given.contains(input->name); };
  if (given.size() == graph.inputs().size() && std::ranges::all_of(graph.inputs(), is_given))
    return;
  for (const auto& [name, unused] : given) {
    if (std::ranges::count(graph.inputs(), name, &Value::name) > 0) continue;
    if (std::ranges::count(executable.initializer_names, name) > 0) {
      fail(
          "{} is an initializer, which an engine holds as a constant. To feed it, remove the "
          "initializer and make it an input; {}",
          in_quotes(name), input_names(graph));
    }
    fail("there is no input called {}; {}", in_quotes(name), input_names(graph));
  }
  for (const Value* input : graph.inputs()) {
    if (is_given(input)) continue;
    fail("input {} is missing; {}", in_quotes(input->name), input_names(graph));
  }
}

}  // namespace

SymbolValues check_input_shapes(const Executable& executable, const NamedShapes& shapes) {
  check_names(executable, shapes);
  SymbolValues symbols;
  check_shapes(
      executable, [&](const Value& input) -> const Ints& { return shapes.at(input.name); },
      symbols);
  return symbols;
}

NamedShapes output_shapes_of(const Executable& executable, const SymbolValues& symbols) {
  check_requirements(executable.segments.front(), symbols);
  NamedShapes shapes;
  for (size_t i = 0; i < executable.schedule.outputs.size(); ++i) {
    const std::string& name = executable.graph.outputs()[i].name;
    if (std::ranges::count(std::views::values(executable.states), name) > 0) continue;
    Ints& sizes = shapes[name];
    for (const Dim& size : executable.schedule.outputs[i].shape) {
      sizes.push_back(size.symbols_needed() <= std::ssize(symbols) ? size.evaluate(symbols) : -1);
    }
  }
  return shapes;
}

void check_inputs(const Executable& executable, const Inputs& inputs, SymbolValues& symbols) {
  const Graph& graph = executable.graph;
  check_names(executable, inputs);
  for (const Value* input : graph.inputs()) {
    const DataType type = inputs.at(input->name).type;
    if (type == input->type) continue;
    fail("input {} is {}, but the model takes {}", in_quotes(input->name), type, input->type);
  }
  check_shapes(
      executable, [&](const Value& input) -> const Ints& { return inputs.at(input.name).shape; },
      symbols);
  for (const Value* input : graph.inputs()) {
    const TensorView& view = inputs.at(input->name);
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

size_t input_bytes(const Value& input, const SymbolValues& symbols) {
  auto bytes = static_cast<int64_t>(element_bytes(input.type));
  for (const Dim& size : input.shape) bytes = checked_multiply(bytes, size.evaluate(symbols));
  return bytes;
}

std::vector<Copy> repeating_copies(const TensorView& view, const Ints& shape, void* to) {
  size_t outer_rank = shape.size();
  auto bytes = static_cast<int64_t>(element_bytes(view.type));
  while (outer_rank > 0 && view.shape[outer_rank - 1] == shape[outer_rank - 1]) {
    bytes *= shape[--outer_rank];
  }
  const auto outer = [&](Ints sizes) {
    sizes.resize(outer_rank);
    return sizes;
  };
  const Ints strides = broadcast_strides(outer(view.shape), outer_rank);
  std::vector<Copy> copies;
  for (Position at(outer(shape)); at.is_valid(); at.advance()) {
    copies.push_back({offset_by(to, at.flat() * bytes),
                      static_cast<const char*>(view.data) + at.offset(strides) * bytes,
                      static_cast<size_t>(bytes)});
  }
  return copies;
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
