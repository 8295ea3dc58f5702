#include "runtime/states.h"

#include <algorithm>
#include <set>
#include <utility>

namespace ingot {
namespace {

size_t input_number(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.inputs(), name, &Value::name);
  if (found != graph.inputs().end()) return found - graph.inputs().begin();
  fail("the state {} is not an input; the inputs are {}", in_quotes(name),
       quoted_names(graph.inputs(), &Value::name));
}

size_t output_number(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.outputs(), name, &Graph::Output::name);
  if (found != graph.outputs().end()) return found - graph.outputs().begin();
  fail("a state comes from {}, which is not an output; the outputs are {}", in_quotes(name),
       quoted_names(graph.outputs(), &Graph::Output::name));
}

size_t bytes_for(DataType type, const Ints& shape) {
  return Tensor(type, shape, nullptr).byte_count();
}

/// The name that the model gave the axis. Axes that share one may have different symbols.
std::string axis_name(const Dim& size) {
  const std::string name = to_string(size);
  return name.substr(0, name.rfind('~'));
}

/// Whether a run makes an axis longer. Behind an If, only the axis's name tells.
bool grows(const Graph& graph, const Dim& size, const Dim& result) {
  if (axis_name(size).starts_with("past")) return true;
  if (result.symbols_needed() > graph.input_symbol_count()) return false;
  const SymbolValues all_alike(graph.input_symbol_count(), 2);
  return result.evaluate(all_alike) > size.evaluate(all_alike);
}

}  // namespace

void check_state_pairs(const Graph& graph, const StatePairs& pairs) {
  std::set<std::string> sources;
  for (const auto& [input_name, output_name] : pairs) {
    const Value& input = *graph.inputs()[input_number(graph, input_name)];
    const Value& output = *graph.outputs()[output_number(graph, output_name)].value;
    bool fits = input.type == output.type && input.rank() == output.rank();
    for (int64_t axis = 0; fits && axis < input.rank(); ++axis) {
      const Dim& size = input.shape[axis];
      fits = !size.is_static() || !output.shape[axis].is_static() || size == output.shape[axis];
    }
    if (!fits) {
      fail("the state {} is {} {}, but {} is {} {}", in_quotes(input_name), input.type, input.shape,
           in_quotes(output_name), output.type, output.shape);
    }
    if (!sources.insert(output_name).second)
      fail("two states come from {}", in_quotes(output_name));
  }
}

States::States(const Executable& executable, const StatePairs& pairs, Queue& queue)
    : executable_(executable), queue_(queue), by_input_(executable.graph.inputs().size()) {
  const Graph& graph = executable.graph;
  for (const auto& [input, output] : pairs) {
    const size_t number = input_number(graph, input);
    Slot& slot = slots_.emplace_back(Slot{graph.inputs()[number], number});
    if (!output.empty()) slot.output = output_number(graph, output);
    for (const Schedule::Cache& cache : executable.schedule.caches) {
      if (cache.input == number && cache.output == slot.output) slot.cache = &cache;
    }
  }
  for (Slot& slot : slots_) by_input_[slot.input_number] = &slot;
}

bool States::holds_input(size_t input) const { return by_input_[input] != nullptr; }

bool States::holds_output(size_t output) const {
  return std::ranges::count(slots_, std::optional(output), &Slot::output) > 0;
}

bool States::are_all_in_place() const {
  return std::ranges::all_of(
      slots_, [](const Slot& slot) { return !slot.output || slot.cache != nullptr; });
}

void States::reset() {
  for (Slot& slot : slots_) {
    slot.shape.reset();
    slot.is_frozen = false;
  }
}

void States::freeze(const std::string& input) {
  by_input_[input_number(executable_.graph, input)]->is_frozen = true;
}

Ints States::first_shape(const Slot& slot, const NamedShapes& others) const {
  const auto size_in_other_inputs = [&](const Dim& size) -> std::optional<int64_t> {
    for (const Value* input : executable_.graph.inputs()) {
      const auto given = others.find(input->name);
      if (given == others.end() || given->second.size() != input->shape.size()) continue;
      const auto twin = std::ranges::find(input->shape, axis_name(size), axis_name);
      if (twin != input->shape.end()) return given->second[twin - input->shape.begin()];
    }
    return std::nullopt;
  };
  Ints shape;
  for (const Dim& size : slot.input->shape) {
    const size_t axis = shape.size();
    const Dim result =
        slot.output ? executable_.graph.outputs()[*slot.output].value->shape[axis] : size;
    if (size.is_static() || result.is_static()) {
      shape.push_back((size.is_static() ? size : result).value());
      continue;
    }
    const int64_t least = executable_.ranges[size.as_symbol().value()].min;
    shape.push_back(grows(executable_.graph, size, result)
                        ? least
                        : size_in_other_inputs(size).value_or(std::max<int64_t>(least, 1)));
  }
  return shape;
}

NamedShapes States::with_first_shapes(NamedShapes shapes) const {
  const NamedShapes given = shapes;
  for (const Slot& slot : slots_) shapes.emplace(slot.input->name, first_shape(slot, given));
  return shapes;
}

Memory States::zeros(size_t bytes) {
  Memory memory = executable_.backend->allocate(bytes);
  queue_.fill_with_zeros(memory.get(), bytes);
  return memory;
}

void States::fill(Slot& slot, const TensorView& content) {
  const size_t bytes = bytes_for(content.type, content.shape);
  if (slot.cache != nullptr && slot.capacity > 0 && content.shape[slot.cache->axis] == 0) {
    // The next text is likely to need the room that the last one had.
    Ints room = content.shape;
    room[slot.cache->axis] = slot.capacity;
    if (bytes_for(content.type, room) == slot.bytes) {
      if (!slot.cache->zero_fills.empty()) queue_.fill_with_zeros(slot.memory.get(), slot.bytes);
      slot.shape = content.shape;
      return;
    }
  }
  Memory memory = zeros(bytes);
  if (bytes > 0 && content.data != nullptr) {
    if (content.location == Location::host) {
      queue_.upload(memory.get(), content.data, bytes);
    } else {
      executable_.backend->check_device_address(content.data, bytes);
      queue_.copy_on_device(memory.get(), content.data, bytes);
    }
  }
  slot.outgrown = std::exchange(slot.memory, std::move(memory));
  slot.bytes = bytes;
  slot.shape = content.shape;
  if (slot.cache != nullptr) slot.capacity = content.shape[slot.cache->axis];
}

Inputs States::with_shapes(Inputs inputs) const {
  NamedShapes others;
  for (const auto& [name, view] : inputs) others[name] = view.shape;
  for (const Slot& slot : slots_) {
    const Ints shape = slot.shape ? *slot.shape : first_shape(slot, others);
    // The address only passes the check for null.
    inputs.emplace(slot.input->name, TensorView{slot.input->type, shape, &slot});
  }
  return inputs;
}

void States::take_from(Inputs& inputs) {
  for (Slot& slot : slots_) {
    TensorView& view = inputs.at(slot.input->name);
    if (view.data != &slot) {
      fill(slot, view);
    } else if (!slot.shape) {
      fill(slot, {view.type, view.shape});
    }
    view = {view.type, view.shape, &slot};
  }
}

bool States::update_shapes(Inputs& inputs) const {
  bool has_changed = false;
  for (const Slot& slot : slots_) {
    Ints& shape = inputs.at(slot.input->name).shape;
    has_changed = has_changed || shape != *slot.shape;
    shape = *slot.shape;
  }
  return has_changed;
}

void* States::room_for_result(Slot& slot, const Ints& shape, size_t bytes) {
  if (bytes > slot.bytes) {
    Memory larger = executable_.backend->allocate(2 * bytes);
    slot.outgrown = std::exchange(slot.memory, std::move(larger));
    slot.bytes = 2 * bytes;
  }
  slot.next_shape = shape;
  return slot.memory.get();
}

void States::add_buffers_to(OutputBuffers& buffers) {
  const Location location =
      executable_.backend->uses_host_memory() ? Location::host : Location::device;
  for (Slot& slot : slots_) {
    if (!slot.output) continue;
    const std::string& name = executable_.graph.outputs()[*slot.output].name;
    if (buffers.contains(name))
      fail("output {} is a state, and stays in the context", in_quotes(name));
    if (slot.cache != nullptr || slot.is_frozen) continue;
    buffers[name] = {.location = location,
                     .provide = std::bind_front(&States::room_for_result, this, std::ref(slot))};
  }
}

void States::grow_cache(Slot& slot, int64_t rows) {
  constexpr int64_t fewest_rows = 64;
  const int64_t wanted = std::max(rows, expected_rows_);
  const size_t axis = slot.cache->axis;
  Ints shape = *slot.shape;
  const int64_t held = std::exchange(shape[axis], std::max(wanted + wanted / 4, fewest_rows));
  const size_t bytes = bytes_for(slot.input->type, shape);
  // On the host, spare rows cost nothing until they are written.
  const bool is_on_host = executable_.backend->uses_host_memory();
  Memory larger = is_on_host ? executable_.backend->allocate(bytes) : zeros(bytes);
  const int64_t matrices = product(Ints(shape.begin(), shape.begin() + axis));
  const size_t row_bytes = bytes_for(slot.input->type, Ints(shape.begin() + axis + 1, shape.end()));
  for (int64_t matrix = 0; matrix < matrices && held * row_bytes > 0; ++matrix) {
    queue_.copy_on_device(offset_by(larger.get(), matrix * shape[axis] * row_bytes),
                          offset_by(slot.memory.get(), matrix * slot.capacity * row_bytes),
                          held * row_bytes);
  }
  slot.outgrown = std::exchange(slot.memory, std::move(larger));
  // The host's queue has finished the copies already.
  if (is_on_host) slot.outgrown.reset();
  slot.bytes = bytes;
  slot.capacity = shape[axis];
}

void States::prepare(SymbolValues& symbols) {
  for (Slot& slot : slots_) {
    slot.next_shape = *slot.shape;
    if (slot.cache == nullptr) continue;
    const size_t axis = slot.cache->axis;
    const Shape& result = executable_.schedule.outputs[slot.cache->output].shape;
    const int64_t rows = result[axis].evaluate(symbols);
    for (size_t other = 0; other < result.size(); ++other) {
      if (other == axis || result[other].evaluate(symbols) == (*slot.shape)[other]) continue;
      fail("the cache {} has the shape {}, but its result {}", in_quotes(slot.input->name),
           *slot.shape, evaluate(result, symbols));
    }
    if (rows > slot.capacity) grow_cache(slot, rows);
    symbols[slot.cache->spare_input_rows] = slot.capacity - (*slot.shape)[axis];
    symbols[slot.cache->spare_output_rows] = slot.capacity - rows;
    slot.next_shape[axis] = rows;
  }
}

void* States::address_of_input(size_t input) const { return by_input_[input]->memory.get(); }

void States::place_caches(std::vector<void*>& addresses) const {
  for (const Slot& slot : slots_) {
    if (slot.cache == nullptr) continue;
    addresses[executable_.schedule.outputs[slot.cache->output].buffer] = slot.memory.get();
  }
}

void States::advance() {
  for (Slot& slot : slots_) {
    if (!slot.is_frozen) slot.shape = slot.next_shape;
  }
}

}  // namespace ingot
